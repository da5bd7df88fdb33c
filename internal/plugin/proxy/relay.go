package proxy

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sizeBytes     = 4
	maxFrameBytes = 256 << 20
	// maxInFlight is how many requests may await an answer before the proxy stops reading more.
	maxInFlight = 1024
)

// request is what must be remembered to read an answer, which does not say what it answers.
type request struct {
	key           kmsg.Key
	version       int16
	correlationID int32
}

// relay carries one connection until either side ends it, and closes both.
func relay(ctx context.Context, client, server net.Conn, localize localizer) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	context.AfterFunc(ctx, func() {
		_ = client.Close()
		_ = server.Close()
	})
	inFlight := make(chan request, maxInFlight)
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		stop(relayAnswers(server, client, inFlight, localize))
	}()
	stop(relayRequests(ctx, client, server, inFlight))
	<-answered
	// An end of file that comes wrapped carries a reason, which is worth showing.
	err := context.Cause(ctx)
	if err == io.EOF || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) { //nolint:errorlint // see above
		return nil
	}
	return err
}

func relayRequests(ctx context.Context, client io.Reader, server io.Writer, inFlight chan<- request) error {
	for {
		frame, err := readFrame(client)
		if err != nil {
			return err
		}
		req, answered, err := parseRequest(frame[sizeBytes:])
		if err != nil {
			return err
		}
		if answered {
			select {
			case inFlight <- req:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if _, err := server.Write(frame); err != nil {
			return err
		}
	}
}

func relayAnswers(server io.Reader, client io.Writer, inFlight <-chan request, localize localizer) error {
	for {
		frame, err := readFrame(server)
		if err != nil {
			return err
		}
		var req request
		select {
		case req = <-inFlight:
		default:
			return errors.New("the broker sent an answer that nothing asked for")
		}
		if frame, err = rewrite(frame, req, localize); err != nil {
			return fmt.Errorf("answer to %s v%d: %w", req.key.Name(), req.version, err)
		}
		if _, err := client.Write(frame); err != nil {
			return err
		}
	}
}

// readFrame returns one message with its size prefix. The buffer grows only as bytes arrive.
func readFrame(r io.Reader) ([]byte, error) {
	var prefix [sizeBytes]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxFrameBytes {
		return nil, fmt.Errorf("a message claims %d bytes, above the limit of %d; clients of the proxy must use PLAINTEXT", size, maxFrameBytes)
	}
	frame := bytes.NewBuffer(prefix[:])
	if _, err := io.CopyN(frame, r, int64(size)); err != nil {
		return nil, fmt.Errorf("message cut short: %w", err)
	}
	return frame.Bytes(), nil
}

// parseRequest reads a request's header, and tells whether an answer will come: none does to Produce with acks=0.
func parseRequest(message []byte) (req request, answered bool, err error) {
	r := kbin.Reader{Src: message}
	req = request{key: kmsg.Key(r.Int16()), version: r.Int16(), correlationID: r.Int32()}
	answered = true
	if req.key == kmsg.Produce {
		r.NullableString() // client id
		switch produce := (kmsg.ProduceRequest{Version: req.version}); {
		case produce.IsFlexible():
			kmsg.SkipTags(&r)
			r.CompactNullableString() // transactional id
		case req.version >= 3:
			r.NullableString()
		}
		answered = r.Int16() != 0
	}
	if !r.Ok() {
		return req, false, errors.New("the client sent something that is not a Kafka request")
	}
	return req, answered, nil
}
