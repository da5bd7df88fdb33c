package access

import (
	"errors"
	"strings"
	"testing"

	"github.com/xdg-go/scram"
)

func TestGrants(t *testing.T) {
	grants := Grants{
		{Kind: Topic, Name: "orders", Operations: Read},
		{Kind: Topic, Name: "audit.", Prefix: true, Operations: Write | AlterConfigs},
		{Kind: Group, Name: "*", Operations: Describe},
	}
	for _, c := range []struct {
		kind Kind
		name string
		want Operations
	}{
		{Topic, "orders", Read | Describe},
		{Topic, "orders2", 0},
		{Topic, "audit.eu", Write | Describe | AlterConfigs | DescribeConfigs},
		{Topic, "audit", 0},
		{Topic, "*", 0},
		{Group, "orders", Describe},
		{Cluster, "", 0},
	} {
		if got := grants.On(c.kind, c.name); got != c.want {
			t.Errorf("kind %d, %q: operations %b, want %b", c.kind, c.name, got, c.want)
		}
	}
	if !grants.AllowSome(Write, Topic) || grants.AllowSome(Read, Group) {
		t.Error("AllowSome must find Write on a topic, and no Read on a group")
	}
}

func usersWith(t *testing.T, password string) *Users {
	t.Helper()
	user := User{Verifiers: map[string]scram.StoredCredentials{}, Grants: Everything}
	for mechanism, hash := range hashes {
		client, err := hash.NewClient("app", password, "")
		if err != nil {
			t.Fatal(err)
		}
		if user.Verifiers[mechanism], err = client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: "0123456789abcdef", Iters: 4096}); err != nil {
			t.Fatal(err)
		}
	}
	return &Users{ByName: map[string]User{"app": user}, Decoy: Decoy{Key: []byte("key"), SaltBytes: 16, Iterations: 4096}}
}

// logIn also returns the salt and the iterations that the server showed.
func logIn(t *testing.T, users *Users, mechanism, name, password, actingAs string) (login *Login, challenge string, err error) {
	t.Helper()
	client, err := hashes[mechanism].NewClient(name, password, actingAs)
	if err != nil {
		t.Fatal(err)
	}
	conversation, login := client.NewConversation(), users.NewLogin(mechanism)
	var reply []byte
	for !login.Succeeded() {
		message, err := conversation.Step(string(reply))
		if err != nil {
			t.Fatal(err)
		}
		if reply, err = login.Step([]byte(message)); err != nil {
			return login, challenge, err
		}
		if _, rest, found := strings.Cut(string(reply), ",s="); found {
			challenge = rest
		}
	}
	return login, challenge, nil
}

func TestALoginLastsAsLongAsItsPassword(t *testing.T) {
	for _, mechanism := range Mechanisms {
		users := usersWith(t, "secret")
		login, _, err := logIn(t, users, mechanism, "app", "secret", "")
		if _, valid := users.GrantsOf(login); err != nil || !valid {
			t.Fatalf("%s: the right password gave %v, valid: %t", mechanism, err, valid)
		}
		if _, valid := usersWith(t, "changed").GrantsOf(login); valid {
			t.Errorf("%s: the login outlived its password", mechanism)
		}
		if _, valid := new(Users).GrantsOf(login); valid {
			t.Errorf("%s: the login outlived its user", mechanism)
		}
	}
}

func TestFailedLoginsGetNothing(t *testing.T) {
	users := usersWith(t, "secret")
	for _, c := range [][3]string{{"app", "wrong", ""}, {"nobody", "secret", ""}, {"app", "secret", "admin"}} {
		login, _, err := logIn(t, users, ScramSHA512, c[0], c[1], c[2])
		if _, valid := users.GrantsOf(login); !errors.Is(err, ErrLoginFailed) || valid {
			t.Errorf("%q: error %v, valid: %t", c, err, valid)
		}
	}
	if users.NewLogin("PLAIN") != nil {
		t.Error("PLAIN was accepted")
	}
}

func TestAnUnknownUserLooksLikeAKnownOne(t *testing.T) {
	users := usersWith(t, "secret")
	challenge := func(name string) string {
		_, challenge, _ := logIn(t, users, ScramSHA256, name, "wrong", "")
		return challenge
	}
	known, first, again, other := challenge("app"), challenge("nobody"), challenge("nobody"), challenge("somebody")
	if len(first) != len(known) || first != again || first == other {
		t.Errorf("known user: %q; unknown: %q, then %q; another unknown: %q", known, first, again, other)
	}
}
