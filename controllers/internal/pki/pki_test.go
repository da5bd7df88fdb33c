package pki

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

var (
	start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	names = []string{"c-bootstrap.shop.svc", "*.c-daemons.shop.svc"}
)

func must(pair Pair, err error) Pair {
	if err != nil {
		panic(err)
	}
	return pair
}

func TestRenewalsNeverBreakAClient(t *testing.T) {
	const month = 30 * 24 * time.Hour
	var authority, serving Pair
	var trusted [][]byte // by month
	authorities, certificates := map[string]bool{}, map[string]bool{}
	for i := range 240 {
		now := start.Add(time.Duration(i) * month)
		authority = must(Authority(authority, "c", now))
		serving = must(Serving(serving, authority, names, now))
		authorities[string(authority.Certificate)], certificates[string(serving.Certificate)] = true, true
		trusted = append(trusted, authority.Certificate)
		// The client read ca.crt three years ago, and the operator is away for the next three months.
		if err := Check(serving, trusted[max(i-36, 0)], names, now.Add(3*month)); err != nil {
			t.Fatalf("month %d: %v", i, err)
		}
	}
	if len(authorities) != 3 || len(certificates) != 27 {
		t.Errorf("20 years took %d CA certificates and %d serving ones, want 3 and 27", len(authorities), len(certificates))
	}
}

func TestServingFollowsAuthorityAndNames(t *testing.T) {
	authority := must(Authority(Pair{}, "c", start))
	serving := must(Serving(Pair{}, authority, names, start))
	other := must(Authority(Pair{Certificate: []byte("garbage")}, "c", start))
	if err := Check(must(Serving(serving, other, names, start)), other.Certificate, names, start); err != nil {
		t.Errorf("under a new CA: %v", err)
	}
	if renamed := must(Serving(serving, authority, names[:1], start)); bytes.Equal(renamed.Certificate, serving.Certificate) {
		t.Error("other names kept the certificate")
	}
}

func TestCheck(t *testing.T) {
	authority, other := must(Authority(Pair{}, "c", start)), must(Authority(Pair{}, "d", start))
	good := must(Serving(Pair{}, authority, names, start))
	for want, test := range map[string]struct {
		pair Pair
		ca   []byte
		at   time.Duration
	}{
		"not a pair":                         {pair: Pair{good.Certificate, other.Key}},
		"does not name *.c-daemons.shop.svc": {pair: must(Serving(Pair{}, authority, names[:1], start))},
		"expired at 2031-01-01":              {pair: good, at: 2 * year},
		"not valid before":                   {pair: good, at: -year},
		"does not vouch":                     {pair: good, ca: other.Certificate},
		"holds no certificate":               {pair: good, ca: []byte("text")},
		"may have":                           {pair: good, ca: make([]byte, maxBundleBytes+1)},
	} {
		if err := Check(test.pair, test.ca, names, start.Add(test.at)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := Check(good, nil, names, start); err != nil {
		t.Errorf("with no ca.crt: %v", err)
	}
}
