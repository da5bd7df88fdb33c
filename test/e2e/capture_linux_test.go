//go:build e2e

package e2e

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
)

// peerTraffic returns the packets that a pod of the local node exchanges with other daemons while do runs.
func peerTraffic(t *testing.T, podIP string, do func()) (captured []byte) {
	t.Helper()
	const allProtocols = unix.ETH_P_ALL << 8 // in network order
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK, allProtocols)
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := unix.Close(socket); err != nil {
			t.Error(err)
		}
	}()
	if err := unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20); err != nil {
		t.Fatal(err)
	}
	do()
	pod := netip.MustParseAddr(podIP).AsSlice()
	for packet, left := make([]byte, 128<<10), 100_000; left > 0; left-- {
		n, err := unix.Read(socket, packet)
		if errors.Is(err, unix.EAGAIN) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		// These are the places of the addresses and the ports in IPv4 without options.
		ofPod := bytes.Equal(packet[12:16], pod) || bytes.Equal(packet[16:20], pod)
		if n > 24 && ofPod && (binary.BigEndian.Uint16(packet[20:]) == v1alpha1.PeerPort || binary.BigEndian.Uint16(packet[22:]) == v1alpha1.PeerPort) {
			captured = append(captured, packet[:n]...)
		}
	}
	return captured
}

// awaitReplication waits until a value that produce writes crosses between the daemons readably, or not.
func awaitReplication(t *testing.T, podIP string, readable bool, produce func(value string)) {
	t.Helper()
	value := bytes.Repeat([]byte("in the clear "), 500)
	await.Until(t, fmt.Sprint("replication that is readable: ", readable), func() error {
		traffic := peerTraffic(t, podIP, func() { produce(string(value)) })
		if found := bytes.Contains(traffic, value[:100]); len(traffic) < len(value) || found != readable {
			return fmt.Errorf("%d bytes crossed, readable: %t", len(traffic), found)
		}
		return nil
	})
}
