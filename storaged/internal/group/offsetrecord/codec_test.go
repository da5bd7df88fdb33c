package offsetrecord

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
)

const (
	offsetKey = "0001 000167 000174 00000002" // group g, topic t, partition 2
	groupKey  = "0002 000167"
	// Type c, generation 3, protocol r, leader m.
	groupHead = " 000163 00000003 000172 00016d "
)

func offsetOf(o Offset) Record {
	return Record{Kind: KindOffset, Type: 1, Group: "g", Topic: "t", Partition: 2, Offset: &o}
}

func groupOf(stateTime int64, instance *string, rebalanceMs int32) Record {
	return Record{Kind: KindGroup, Type: 2, Group: "g", State: &Group{
		ProtocolType: "c", Generation: 3, Protocol: new("r"), Leader: new("m"), StateTime: stateTime,
		Members: []Member{{
			ID: "m", InstanceID: instance, ClientID: "k", ClientHost: "h",
			RebalanceTimeoutMs: rebalanceMs, SessionTimeoutMs: 5, Subscription: []byte{0xaa}, Assignment: []byte{0xbb},
		}},
	}}
}

// The bytes are spelt out from Kafka's schemas. Those marked written are also what Encode must give.
var layouts = []struct {
	name, key, value string
	want             Record
	written          bool
}{
	{"offset v0", offsetKey, "0000 0000000000000007 00016d 0000000000000009",
		offsetOf(Offset{7, None, "m", 9, None, kafkaid.ID{}}), false},
	{"offset v1", offsetKey, "0001 0000000000000007 00016d 0000000000000009 000000000000000b",
		offsetOf(Offset{7, None, "m", 9, 11, kafkaid.ID{}}), false},
	{"offset v2", offsetKey, "0002 0000000000000007 00016d 0000000000000009",
		offsetOf(Offset{7, None, "m", 9, None, kafkaid.ID{}}), false},
	{"offset v3", offsetKey, "0003 0000000000000007 00000004 00016d 0000000000000009",
		offsetOf(Offset{7, 4, "m", 9, None, kafkaid.ID{}}), false},
	{"offset v4", offsetKey, "0004 0000000000000007 00000004 026d 0000000000000009 01 00 10 01000000000000000000000000000000",
		offsetOf(Offset{7, 4, "m", 9, None, kafkaid.ID{1}}), true},
	{"offset v4 with expiry", offsetKey, "0004 0000000000000007 00000004 026d 0000000000000009 01 d78601 08 000000000000000b",
		offsetOf(Offset{7, 4, "m", 9, 11, kafkaid.ID{}}), true},
	{"offset tombstone", offsetKey, "", Record{Kind: KindOffset, Type: 1, Group: "g", Topic: "t", Partition: 2}, true},
	{"offset key type 0", "0000 000167 000174 00000002", "", Record{Kind: KindOffset, Group: "g", Topic: "t", Partition: 2}, false},
	{"group v0", groupKey, "0000" + groupHead + "00000001 00016d 00016b 000168 00000005 00000001aa 00000001bb",
		groupOf(None, nil, 5), false},
	{"group v1", groupKey, "0001" + groupHead + "00000001 00016d 00016b 000168 00000006 00000005 00000001aa 00000001bb",
		groupOf(None, nil, 6), false},
	{"group v2", groupKey, "0002" + groupHead + "0000000000000009 00000001 00016d 00016b 000168 00000006 00000005 00000001aa 00000001bb",
		groupOf(9, nil, 6), false},
	{"group v3", groupKey, "0003" + groupHead + "0000000000000009 00000001 00016d 000169 00016b 000168 00000006 00000005 00000001aa 00000001bb",
		groupOf(9, new("i"), 6), true},
	{"group v4", groupKey, "0004 0263 00000003 0272 026d 0000000000000009 02 026d 0269 026b 0268 00000006 00000005 02aa 02bb 00 00",
		groupOf(9, new("i"), 6), false},
	{"group tombstone", groupKey, "", Record{Kind: KindGroup, Type: 2, Group: "g"}, true},
	{"newer protocol", "0003 000167", "ffff", Record{Kind: KindOther, Type: 3}, false},
}

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	if text == "" {
		return nil
	}
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestLayouts(t *testing.T) {
	for _, tc := range layouts {
		t.Run(tc.name, func(t *testing.T) {
			key, value := unhex(t, tc.key), unhex(t, tc.value)
			if tc.written {
				gotKey, gotValue, err := tc.want.Encode()
				if diff := cmp.Diff([][]byte{key, value}, [][]byte{gotKey, gotValue}); err != nil || diff != "" {
					t.Errorf("Encode: %v\n%s", err, diff)
				}
			}
			got, err := Decode(key, value)
			clear(key)
			clear(value)
			if diff := cmp.Diff(tc.want, got); err != nil || diff != "" {
				t.Errorf("Decode: %v\n%s", err, diff)
			}
		})
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	for _, tc := range layouts {
		if tc.want.Kind == KindOther {
			continue
		}
		key, value := unhex(t, tc.key), unhex(t, tc.value)
		for n := range key {
			if _, err := Decode(key[:n], value); err == nil {
				t.Errorf("%s: a key cut to %d bytes was read", tc.name, n)
			}
		}
		for n := range value {
			if _, err := Decode(key, value[:n]); err == nil {
				t.Errorf("%s: a value cut to %d bytes was read", tc.name, n)
			}
		}
	}
}

func TestUnknownVersionIsRefused(t *testing.T) {
	_, err := Decode(unhex(t, offsetKey), unhex(t, "0005 0000000000000007 00000004 026d 0000000000000009 00"))
	if err == nil || !strings.Contains(err.Error(), "version 5") {
		t.Fatalf("got %v, want an error that names version 5", err)
	}
}

func TestOverlongNameIsNotWritten(t *testing.T) {
	record := groupOf(1, new(strings.Repeat("x", MaxName+1)), 1)
	if _, _, err := record.Encode(); err == nil {
		t.Fatal("a name whose length overflows 16 bits was written")
	}
}

func TestStringQuotesNames(t *testing.T) {
	record := offsetOf(Offset{Offset: 7, LeaderEpoch: 4})
	record.Group = "a\x1b[2J\n"
	want := `group "a\x1b[2J\n" topic "t" partition 2: offset 7, leader epoch 4, metadata ""`
	if got := record.String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// FuzzDecode checks that whatever can be read survives being written and read again.
func FuzzDecode(f *testing.F) {
	for _, tc := range layouts {
		f.Add(unhex(f, tc.key), unhex(f, tc.value), tc.value == "")
	}
	f.Fuzz(func(t *testing.T, key, value []byte, tombstone bool) {
		if tombstone {
			value = nil
		}
		record, err := Decode(key, value)
		if err != nil || record.Kind == KindOther || record.longestName() > MaxName {
			return
		}
		if text := record.String(); strings.ContainsAny(text, "\n\x1b") {
			t.Fatalf("control characters in %q", text)
		}
		key, value, err = record.Encode()
		if err != nil {
			t.Fatal(err)
		}
		again, err := Decode(key, value)
		if diff := cmp.Diff(record, again, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(Record{}, "Type")); err != nil || diff != "" {
			t.Fatalf("%v\n%s", err, diff)
		}
	})
}
