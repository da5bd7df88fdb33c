package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	keyEcho     = 0 // answered at once with the request
	keyDeferred = 1 // answered by Settle
	keyBad      = 2
	keyHuge     = 3 // answered with more than a socket can buffer
)

type testSession struct {
	deferred  [][]byte
	settles   *atomic.Int32
	anonymous bool
}

func (s *testSession) Anonymous() bool              { return s.anonymous }
func (s *testSession) Cost(int16, int) (int, error) { return 0, nil }
func (s *testSession) Gathering() bool              { return len(s.deferred) > 0 }

func (s *testSession) Handle(_ context.Context, request []byte, out *Output) error {
	switch binary.BigEndian.Uint16(request) {
	case keyDeferred:
		s.deferred = append(s.deferred, framed(request))
	case keyBad:
		return errors.New("bad request")
	case keyHuge:
		out.Set(append(out.Bytes(), make([]byte, 32<<20)...))
	default:
		out.Set(append(out.Bytes(), framed(request)...))
	}
	return nil
}

func (s *testSession) Settle(_ context.Context, out *Output) error {
	if len(s.deferred) > 0 {
		s.settles.Add(1)
		out.Set(append(out.Bytes(), bytes.Join(s.deferred, nil)...))
		s.deferred = nil
	}
	return nil
}

func framed(body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func request(key byte, size int) []byte {
	body := make([]byte, size)
	for i := range body {
		body[i] = byte(i)
	}
	body[0], body[1] = 0, key
	return framed(body)
}

type fixture struct {
	*Server
	addr    string
	settles atomic.Int32
	// opened holds each new connection back until it is sent to or closed.
	opened chan struct{}
}

func start(t *testing.T, change func(*Limits)) *fixture {
	t.Helper()
	f := startHeld(t, change)
	close(f.opened)
	return f
}

func startHeld(t *testing.T, change func(*Limits)) *fixture {
	t.Helper()
	limits := Limits{Connections: 100, RequestBytes: 1 << 20, MemoryBytes: 2 << 20, Idle: time.Hour, Transfer: time.Hour, Login: time.Hour, Stall: 20 * time.Millisecond}
	if change != nil {
		change(&limits)
	}
	socket, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{Server: NewServer(limits, slog.New(slog.DiscardHandler)), addr: socket.Addr().String(), opened: make(chan struct{})}
	served := make(chan error, 1)
	go func() {
		served <- f.Serve(Listener{Socket: socket, Open: func(net.Addr) Session {
			<-f.opened
			return &testSession{settles: &f.settles, anonymous: limits.Login < time.Hour}
		}})
	}()
	t.Cleanup(func() {
		cut, cancel := context.WithCancel(context.Background())
		cancel()
		if err := errors.Join(f.Shutdown(cut), <-served); err != nil {
			t.Error(err)
		}
		if f.memory.used != 0 {
			t.Errorf("%d bytes of the budget were never returned", f.memory.used)
		}
	})
	return f
}

func (f *fixture) send(t *testing.T, data []byte) net.Conn {
	t.Helper()
	c, err := new(net.Dialer).DialContext(t.Context(), "tcp", f.addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	if err := c.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Write(data); err != nil {
		t.Fatal(err)
	}
	return c
}

func expect(t *testing.T, c net.Conn, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c, got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("wrong answer of %d bytes: %v", len(want), err)
	}
}

func expectClosed(t *testing.T, c net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection stayed open")
	}
}

func (f *fixture) awaitUsed(t *testing.T, atLeast int) {
	t.Helper()
	poll := time.NewTicker(time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); <-poll.C {
		f.memory.mu.Lock()
		used := f.memory.used
		f.memory.mu.Unlock()
		if used >= atLeast {
			return
		}
	}
	t.Fatalf("the server never held %d bytes", atLeast)
}

func TestAnswersComeInOrderAtEverySize(t *testing.T) {
	var all []byte
	for _, size := range []int{10, smallBuffer - 5, smallBuffer - 4, smallBuffer - 3, 11, 20_000, 12} {
		all = append(all, request(keyEcho, size)...)
	}
	expect(t, start(t, nil).send(t, all), all)
}

func TestRequestsThatArriveTogetherSettleOnce(t *testing.T) {
	f := startHeld(t, nil)
	all := bytes.Repeat(request(keyDeferred, 6000), 5)
	c := f.send(t, all)
	close(f.opened)
	expect(t, c, all)
	if got := f.settles.Load(); got != 1 {
		t.Fatalf("settled %d times, want 1", got)
	}
}

func TestHalfARequestDoesNotHoldBackEarlierAnswers(t *testing.T) {
	first := request(keyDeferred, 100)
	expect(t, start(t, nil).send(t, append(first, request(keyDeferred, 100)[:50]...)), first)
}

func TestEarlierRequestsAreAnsweredBeforeABadOneCloses(t *testing.T) {
	first := request(keyDeferred, 100)
	c := start(t, nil).send(t, append(first, request(keyBad, 100)...))
	expect(t, c, first)
	expectClosed(t, c)
}

func TestLimitsCloseTheConnection(t *testing.T) {
	for name, test := range map[string]struct {
		limit func(*Limits)
		data  []byte
	}{
		"oversized": {nil, []byte{0, 0x10, 0, 1, 0, 0}},
		"negative":  {nil, []byte{0xff, 0xff, 0xff, 0xff, 0, 0}},
		"too short": {nil, []byte{0, 0, 0, 2, 0, 0}},
		"idle":      {func(l *Limits) { l.Idle = time.Millisecond }, nil},
		"no login":  {func(l *Limits) { l.Login = time.Millisecond }, nil},
		"half sent": {func(l *Limits) { l.Transfer = time.Millisecond }, request(keyEcho, 20_000)[:10_000]},
	} {
		t.Run(name, func(t *testing.T) { expectClosed(t, start(t, test.limit).send(t, test.data)) })
	}
}

func TestConnectionsPastTheLimitAreRefused(t *testing.T) {
	f := start(t, func(l *Limits) { l.Connections = 1 })
	ping := request(keyEcho, 10)
	expect(t, f.send(t, ping), ping)
	expectClosed(t, f.send(t, nil))
}

func TestStalledSendersGiveWayToAnOrdinaryClient(t *testing.T) {
	f := start(t, nil)
	for range 20 {
		f.send(t, request(keyEcho, 1<<20)[:2*smallBuffer])
	}
	f.awaitUsed(t, 2<<20)
	ordinary := request(keyEcho, 20_000)
	expect(t, f.send(t, ordinary), ordinary)
}

func TestAClientThatNeverReadsGivesWayToAnOrdinaryClient(t *testing.T) {
	f := start(t, nil)
	f.send(t, request(keyHuge, 10))
	f.awaitUsed(t, 32<<20)
	ordinary := request(keyEcho, 20_000)
	expect(t, f.send(t, ordinary), ordinary)
}

func TestShutdownClosesIdleConnectionsWithoutItsDeadline(t *testing.T) {
	f := start(t, nil)
	ping := request(keyEcho, 10)
	c := f.send(t, ping)
	expect(t, c, ping)
	if err := f.Shutdown(context.Background()); err != nil {
		t.Fatal(err)
	}
	expectClosed(t, c)
}

func TestSizeClassesFitAndWasteLittle(t *testing.T) {
	capacities := map[int]int{}
	for size := smallBuffer; size < 1<<30; size += size/37 + 1 {
		class, capacity := sizeClass(size)
		if again, _ := sizeClass(capacity); capacity < size || capacity > size+size/4 || again != class {
			t.Fatalf("size %d gets capacity %d in class %d, and goes back to class %d", size, capacity, class, again)
		}
		if known, ok := capacities[class]; ok && known != capacity {
			t.Fatalf("class %d holds capacities %d and %d", class, known, capacity)
		}
		capacities[class] = capacity
	}
}
