package wire

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// Output gathers a connection's answers, so that many leave in one write.
type Output struct {
	conn *conn
	sink io.Writer
	// buffer is nil whenever nothing is gathered.
	buffer *[]byte
	// writeDeadline is what the socket was last given.
	writeDeadline time.Time
}

const (
	// flushAbove is how much is gathered before it is worth a system call.
	flushAbove = 32 << 10
	// keepBelow keeps a rare large answer from living on in the pool.
	keepBelow = 256 << 10
)

var outputBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, smallBuffer)) }}

// Bytes returns what is gathered. Append to it and pass the result to Set.
func (o *Output) Bytes() []byte {
	if o.buffer == nil {
		o.buffer = outputBuffers.Get().(*[]byte)
	}
	return *o.buffer
}

// Set replaces what is gathered with an extension of what Bytes returned.
func (o *Output) Set(gathered []byte) { *o.buffer = gathered }

// Full reports whether enough is gathered to be worth a system call.
func (o *Output) Full() bool { return o.buffer != nil && len(*o.buffer) > flushAbove }

// Flush sends what is gathered.
func (o *Output) Flush() error {
	if o.buffer == nil {
		return nil
	}
	defer o.discard()
	gathered := *o.buffer
	if before := o.conn.held; cap(gathered) > max(before, smallBuffer) {
		o.conn.hold(cap(gathered))
		defer o.conn.hold(before)
	}
	return o.send(len(gathered), func(w io.Writer) error {
		_, err := w.Write(gathered)
		return err
	})
}

// Send flushes, then lets region write its size bytes straight to the
// connection, which on plaintext it can do with sendfile.
func (o *Output) Send(region io.WriterTo, size int) error {
	if err := o.Flush(); err != nil {
		return err
	}
	return o.send(size, func(w io.Writer) error {
		_, err := region.WriteTo(w)
		return err
	})
}

func (o *Output) send(size int, write func(io.Writer) error) error {
	c := o.conn
	patience := c.server.limits.Transfer
	if deadline := time.Now().Add(patience); deadline.Sub(o.writeDeadline) > patience/16 {
		if err := c.socket.SetWriteDeadline(deadline); err != nil {
			return err
		}
		o.writeDeadline = deadline
	}
	defer c.beginTransfer(size).Store(0)
	if err := write(o.sink); err != nil {
		return fmt.Errorf("send an answer: %w", err)
	}
	return nil
}

func (o *Output) discard() {
	if o.buffer != nil && cap(*o.buffer) < keepBelow {
		*o.buffer = (*o.buffer)[:0]
		outputBuffers.Put(o.buffer)
	}
	o.buffer = nil
}

// Wanted reports whether other connections wait for memory while this one holds
// some. A handler that may answer early should do so then.
func (o *Output) Wanted() bool { return o.conn.held > 0 && o.conn.server.memory.contended() }

// Stopping is closed when the server shuts down.
func (o *Output) Stopping() <-chan struct{} { return o.conn.server.stopping.Done() }
