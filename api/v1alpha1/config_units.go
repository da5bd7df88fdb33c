package v1alpha1

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"sync"
)

// The patterns are compiled on first use, which an idle daemon never makes.
var (
	// The exponent has at most two digits, so that no value expands to an enormous integer.
	plainNumber = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?$`)
	})
	numberWithUnit = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) ?([a-zA-Z]+) ?`)
	})
)

// Suffixes maps each suffix that a value may have to the milliseconds or bytes that it stands for.
func (u ConfigUnit) Suffixes() map[string]int64 {
	switch u {
	case Milliseconds:
		return map[string]int64{"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
	case Bytes:
		return map[string]int64{
			"B": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15,
			"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50,
			"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40, "PiB": 1 << 50,
		}
	}
	return nil
}

// Forms says in words how a value is written, and which suffixes are refused as ambiguous.
func (u ConfigUnit) Forms() string {
	switch u {
	case Milliseconds:
		return "milliseconds, or a duration in ms, s, m (minutes), h, d or w such as 7d or 1h30m; months and years have no fixed length"
	case Bytes:
		return "bytes, or a size in Ki, Mi, Gi, Ti or Pi (powers of 1024) or k, M, G, T or P (powers of 1000); KB, MB and GB could mean either"
	}
	return "a whole number"
}

func (u ConfigUnit) of() string {
	switch u {
	case Milliseconds:
		return " of milliseconds"
	case Bytes:
		return " of bytes"
	}
	return ""
}

// parse computes text exactly: no digit passes through a float. Only a duration may have several terms.
func (u ConfigUnit) parse(text string) (*big.Rat, error) {
	if plainNumber().MatchString(text) {
		return decimal(text), nil
	}
	suffixes, total := u.Suffixes(), new(big.Rat)
	for terms := 0; terms == 0 || text != ""; terms++ {
		term := numberWithUnit().FindStringSubmatch(text)
		if term == nil || suffixes == nil || terms > 0 && u != Milliseconds {
			return nil, errors.New("must be " + u.Forms())
		}
		factor, ok := suffixes[term[2]]
		if !ok {
			return nil, fmt.Errorf("has the unknown or ambiguous unit %q: write %s", term[2], u.Forms())
		}
		amount := decimal(term[1])
		total.Add(total, amount.Mul(amount, big.NewRat(factor, 1)))
		text = strings.TrimPrefix(text, term[0])
	}
	return total, nil
}

// decimal converts text that plainNumber matches, which big.Rat always can.
func decimal(text string) *big.Rat {
	value, _ := new(big.Rat).SetString(text)
	return value
}
