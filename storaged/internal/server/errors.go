package server

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// maxMessage keeps a message that quotes a client's input within Kafka's strings.
const maxMessage = 2000

// kafkaError returns the Kafka error that err stands for.
func kafkaError(err error) *kerr.Error {
	if known, ok := errors.AsType[*kerr.Error](err); ok {
		return known
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return kerr.RequestTimedOut
	}
	return kerr.UnknownServerError
}

// code returns the error code that answers err, and counts it.
func (s *session) code(err error) int16 {
	if err == nil {
		return 0
	}
	known := kafkaError(err)
	s.requestMetrics[s.answering].Failed(known.Message)
	if known == kerr.UnknownServerError { // already unwrapped
		s.Logger.Error("a request failed", "api", APIName(s.answering), "error", err)
	}
	return known.Code
}

// describe returns the error code and the message that answer err.
func (s *session) describe(err error) (int16, *string) {
	if err == nil {
		return 0, nil
	}
	known := kafkaError(err)
	// Clients print the code's name and meaning themselves.
	message := strings.TrimSuffix(err.Error(), ": "+known.Error())
	if err == error(known) { //nolint:errorlint // a bare code has no text of ours
		message = known.Description
	}
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "..."
	}
	return s.code(err), &message
}
