package server

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
	"github.com/cordwood-io/cordwood/storaged/internal/server/wire"
)

// session is one client connection. A single goroutine uses it.
type session struct {
	*Server
	endpoint *Endpoint
	// host is the client's address without its port.
	host string
	identity

	call call
	// answering is the API whose errors are being counted.
	answering int16
	// unanswered is nil whenever every Produce has its answer.
	unanswered *produceQueue
}

func newSession(server *Server, endpoint *Endpoint, remote net.Addr) *session {
	s := &session{Server: server, endpoint: endpoint, host: remote.String()}
	if host, _, err := net.SplitHostPort(s.host); err == nil {
		s.host = host
	}
	if endpoint.Users == nil {
		s.grants = access.Everything
	}
	return s
}

// Handle implements wire.Session. Cost has seen that the API is served.
func (s *session) Handle(ctx context.Context, frame []byte, out *wire.Output) error {
	c := &s.call
	defer func() { c.clientID, c.body = nil, nil }()
	c.out, c.began = out, time.Now()
	if s.bareTokens {
		return s.bareToken(ctx, frame, c)
	}
	if err := c.parse(frame); err != nil {
		return err
	}
	api := &apis[c.key]
	if kmsg.Key(c.key) != kmsg.Produce {
		// This request may wait, and answers leave in the order of requests.
		if err := s.Settle(ctx, out); err != nil {
			return err
		}
		if err := out.Flush(); err != nil {
			return err
		}
		defer s.requestMetrics[c.key].Done(c.began)
	}
	s.answering = c.key
	if c.version < api.min || c.version > api.max {
		return s.refuseVersion(c, api)
	}
	if err := s.admit(kmsg.Key(c.key)); err != nil {
		return err
	}
	if err := api.handle(s, ctx, c); err != nil {
		return err
	}
	return s.closeReason
}

// refuseVersion closes the connection, as Kafka does, except that a client may
// always find out which ApiVersions to send.
func (s *session) refuseVersion(c *call, api *api) error {
	if kmsg.Key(c.key) != kmsg.ApiVersions {
		return fmt.Errorf("client %.100q sent %s v%d; versions %d to %d are served", c.clientID, APIName(c.key), c.version, api.min, api.max)
	}
	response := kmsg.NewPtrApiVersionsResponse()
	response.ErrorCode = kerr.UnsupportedVersion.Code // part of every negotiation, so not counted
	response.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{ApiKey: c.key, MinVersion: api.min, MaxVersion: api.max}}
	return c.reply(response)
}

// replica finds this daemon's copy of a partition, if the client may use it so.
func (s *session) replica(operation access.Operations, topic string, partition int32) (*replication.Replica, error) {
	if !s.grants.Allow(operation, access.Topic, topic) {
		return nil, kerr.TopicAuthorizationFailed
	}
	if replica := s.Replicas.Replica(partlog.ID{Topic: topic, Partition: partition}); replica != nil {
		return replica, nil
	}
	if s.Cluster.View().Partition(topic, partition) == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	return nil, kerr.NotLeaderForPartition
}
