package logins

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/secrets"
)

func TestVerifiersDependOnlyOnKeyNameAndPassword(t *testing.T) {
	add := func(key, password string, earlier Memo) *Set {
		set := NewSet([]byte(key), earlier)
		if err := set.Add("app", password, nil); err != nil {
			t.Fatal(err)
		}
		return set
	}
	first := add("k", "one", nil)
	if !reflect.DeepEqual(add("k", "one", nil).Users, first.Users) {
		t.Error("a restart of the operator would change the verifiers, and so end every connection")
	}
	if reflect.DeepEqual(add("k", "two", first.Memo).Users, first.Users) || reflect.DeepEqual(add("l", "one", first.Memo).Users, first.Users) {
		t.Error("the memo gave the verifiers of another password or key")
	}
}

func TestAFullSetFitsItsSecret(t *testing.T) {
	grants := slices.Repeat([]v1alpha1.Grant{{Resource: v1alpha1.GrantResource{Name: strings.Repeat("g", 255)}}}, 256)
	set := NewSet([]byte("k"), nil)
	var err error
	for i := 0; err == nil; i++ {
		err = set.Add(fmt.Sprint("user", i), "password", grants)
	}
	if !errors.Is(err, ErrFull) {
		t.Fatal(err)
	}
	data, err := (&secrets.Access{Users: set.Users, Certificate: make([]byte, 48<<10), CA: make([]byte, 64<<10)}).Data()
	size := 0
	for _, value := range data {
		size += len(value)
	}
	if err != nil || size > corev1.MaxSecretSize {
		t.Errorf("the Secret has %d bytes: %v", size, err)
	}
	if err := set.Add("small", "password", nil); err != nil {
		t.Errorf("a user that fits: %v", err)
	}
}
