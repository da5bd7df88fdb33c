package server

import (
	"fmt"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	transferTimeout = 30 * time.Second
	stallTimeout    = time.Second
	loginTimeout    = 10 * time.Second
	// maxWait cuts short what a Fetch, Produce or DeleteRecords asks to wait.
	maxWait = time.Minute

	// maxItems bounds the topics, partitions, groups and the like that one
	// request names, since each costs far more to answer than to send.
	maxItems = 100_000
	// expansion is how many times its size a decoded request may take.
	expansion = 32
	// freeBytes is the decoded size that needs no share of the memory budget.
	freeBytes = 16 << 10
	// maxLoginRequest bounds requests from clients that have not logged in.
	maxLoginRequest = 2 << 10

	// An answer that lists the cluster sets this much aside before it is made.
	listingBytes             = 256 << 10
	listingBytesPerPartition = 200
)

// Cost implements wire.Session.
func (s *session) Cost(key int16, size int) (int, error) {
	api := apiFor(key)
	switch {
	case !s.loggedIn() && size > maxLoginRequest:
		return 0, fmt.Errorf("a request of %d bytes came before the client logged in", size)
	case api == nil && !s.bareTokens:
		return 0, fmt.Errorf("%s (key %d) is not served: see docs/compatibility.md", APIName(key), key)
	case !s.loggedIn():
		return 0, nil // strangers get no share of the budget
	case kmsg.Key(key) == kmsg.Produce:
		return 0, nil // it is read where it lies
	}
	if limit := s.Settings.InFlightBytes / expansion; size > limit {
		return 0, fmt.Errorf("a %s request of %d bytes is over the limit of %d; ask for less at once or raise the memory limit",
			APIName(key), size, limit)
	}
	cost := size * api.expansion
	if api.lists {
		cost += listingBytes + listingBytesPerPartition*s.Cluster.View().Partitions
	}
	if cost <= freeBytes {
		return 0, nil
	}
	return cost, nil
}

// countItems returns the number of elements in all arrays of a decoded request.
func countItems(v reflect.Value) int {
	count := 0
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			count += countItems(v.Field(i))
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			break
		}
		for i := range v.Len() {
			count += 1 + countItems(v.Index(i))
		}
	}
	return count
}

func boundedWait(millis int32) time.Duration {
	return min(time.Duration(millis)*time.Millisecond, maxWait)
}
