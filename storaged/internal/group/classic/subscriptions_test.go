package classic

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A subscription is a client's own bytes. Whatever they are, no topic that they name may lose its offsets.
func FuzzSubscription(f *testing.F) {
	f.Add([]byte{})
	f.Add([]byte{0, 0, 0x7f, 0xff, 0xff, 0xff})
	f.Add((&kmsg.ConsumerMemberMetadata{Topics: []string{"a", "b"}}).AppendTo(nil))
	f.Add((&kmsg.ConsumerMemberMetadata{Version: 3, Topics: []string{"a"}, UserData: []byte("sticky"), Rack: new("r")}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, subscription []byte) {
		w := newWorld(t, Rules{})
		w.Join(w.now, Join{
			NewID: "only", SessionTimeout: session, RebalanceTimeout: rebalance, Room: 1 << 30,
			ProtocolType: ConsumerProtocol, Protocols: []Protocol{{Name: "range", Metadata: subscription}},
		}, func(JoinResult) {})
		w.pass(0)
		if w.State() != CompletingRebalance {
			t.Fatalf("the group is %s after its first join", w.State())
		}
		var decoded kmsg.ConsumerMemberMetadata
		if decoded.ReadFrom(subscription) != nil {
			return
		}
		for _, topic := range decoded.Topics {
			if !w.Subscribes(topic) {
				t.Errorf("the group does not subscribe to %q of %q", topic, decoded.Topics)
			}
		}
	})
}
