// Package await lets a test wait for a condition rather than for a time.
package await

import (
	"testing"
	"time"
)

// Timeout is long because it is only ever reached by a failing test, and machines can be very busy.
const Timeout = 2 * time.Minute

// Until calls check until it returns nil, and fails the test with the last error after Timeout.
func Until(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", Timeout, what, err)
		}
		time.Sleep(pause)
	}
}
