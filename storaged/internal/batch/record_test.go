package batch

import (
	"reflect"
	"testing"
)

func TestOrdinaryRecordsTakeTheShortPath(t *testing.T) {
	for _, size := range []int{0, 1, 100, 8000} {
		b := build(None, plain{Key: []byte("k"), Value: make([]byte, size)}, plain{Value: make([]byte, size)})
		for c := b.cursor(b[HeaderSize:]); c.index < c.count; {
			if !c.nextOrdinary() {
				t.Fatalf("record %d with a value of %d bytes was left to the general path", c.index, size)
			}
		}
	}
}

// FuzzOrdinaryRecord requires the short path to give exactly what the general one does, or to change nothing.
func FuzzOrdinaryRecord(f *testing.F) {
	for _, record := range []plain{
		{}, {Value: []byte{}}, {Key: []byte{}, Value: []byte("v")}, {Key: make([]byte, 70), Value: make([]byte, 200)},
		{Value: make([]byte, 9000)}, {Value: []byte("v"), Headers: []Header{{[]byte("h"), nil}}},
	} {
		f.Add([]byte(build(None, record, record)[HeaderSize:]))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		short := cursor{rest: body, count: 1, baseOffset: 10, baseTimestamp: now}
		general := short
		if short.nextOrdinary() && !general.nextAny() {
			t.Fatalf("the short path took a bad record: %v", general.err)
		}
		if !reflect.DeepEqual(short, general) {
			t.Fatalf("the short path gave %+v, want %+v", short, general)
		}
	})
}
