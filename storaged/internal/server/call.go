package server

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/server/wire"
)

// header is what an answer needs to know of its request.
type header struct {
	key, version  int16
	correlationID int32
	flexible      bool
	began         time.Time
}

// call is the request being handled. Its slices die with the frame.
type call struct {
	header
	clientID []byte
	body     []byte
	out      *wire.Output
}

// parse reads the header of a frame whose API is served.
func (c *call) parse(frame []byte) error {
	r := reader{Reader: kbin.Reader{Src: frame}}
	c.key, c.version, c.correlationID = r.Int16(), r.Int16(), r.Int32()
	c.clientID = r.nullableString() // never compact, whatever the version
	c.flexible = c.version >= apis[c.key].flexible
	r.flexible = c.flexible
	r.skipTags()
	c.body = r.Src
	if err := r.Complete(); err != nil {
		return c.malformed(err)
	}
	return nil
}

func (c *call) malformed(err error) error {
	return fmt.Errorf("malformed %s v%d request from client %.100q: %w", APIName(c.key), c.version, c.clientID, err)
}

func (c *call) reply(response kmsg.Response) error {
	w, start := c.beginAnswer(c.out.Bytes())
	w.buf = response.AppendTo(w.buf)
	c.out.Set(w.endAnswer(start, 0))
	return c.out.Flush()
}

// beginAnswer appends an answer's header to buf, and returns where it starts.
func (h *header) beginAnswer(buf []byte) (w writer, start int) {
	w = writer{buf: buf, flexible: h.flexible}
	w.int32(0) // the size, which endAnswer fills in
	w.int32(h.correlationID)
	// A client reads ApiVersions before it knows which headers we speak.
	if kmsg.Key(h.key) != kmsg.ApiVersions {
		w.noTags()
	}
	return w, len(buf)
}

// endAnswer sets the size of an answer of which apart bytes are sent apart.
func (w *writer) endAnswer(start, apart int) []byte {
	binary.BigEndian.PutUint32(w.buf[start:], uint32(len(w.buf)-start-4+apart))
	return w.buf
}
