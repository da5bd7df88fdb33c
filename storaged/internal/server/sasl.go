package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
)

// maxRequestsToLogIn allows for two tries at ApiVersions and leaves room.
const maxRequestsToLogIn = 10

// identity is who a connection's client is.
type identity struct {
	login *access.Login
	// bareTokens is set while frames are SCRAM messages with no Kafka header.
	bareTokens bool
	// grants come from users, and are read anew when those change.
	grants access.Grants
	users  *access.Users
	// requestsBeforeLogin keeps a stranger from holding a connection open.
	requestsBeforeLogin int
	// closeReason ends the connection once the current answer is sent.
	closeReason error
}

func (s *session) loggedIn() bool { return s.endpoint.Users == nil || s.users != nil }

// Anonymous implements wire.Session.
func (s *session) Anonymous() bool { return !s.loggedIn() }

// admit decides whether the client may send this API at all.
func (s *session) admit(key kmsg.Key) error {
	if s.loggedIn() {
		return s.refreshGrants()
	}
	if key != kmsg.ApiVersions && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate {
		return fmt.Errorf("client %.100q sent %s before it logged in; this port needs SASL/SCRAM", s.call.clientID, APIName(int16(key)))
	}
	if s.requestsBeforeLogin++; s.requestsBeforeLogin > maxRequestsToLogIn {
		return errors.New("too many requests before a login")
	}
	return nil
}

// refreshGrants applies changes to the client's user on an open connection.
func (s *session) refreshGrants() error {
	if s.endpoint.Users == nil {
		return nil
	}
	users := s.endpoint.Users()
	if users == s.users {
		return nil
	}
	var valid bool
	if s.grants, valid = users.GrantsOf(s.login); !valid {
		return fmt.Errorf("user %.100q was deleted or has a new password", s.login.Name())
	}
	s.users = users
	return nil
}

func (s *session) saslHandshake(_ context.Context, request *kmsg.SASLHandshakeRequest) kmsg.Response {
	response := kmsg.NewPtrSASLHandshakeResponse()
	if s.loggedIn() || s.login != nil {
		response.ErrorCode = s.code(kerr.IllegalSaslState)
		return response
	}
	response.SupportedMechanisms = access.Mechanisms
	if s.login = s.endpoint.Users().NewLogin(request.Mechanism); s.login == nil {
		response.ErrorCode = s.code(kerr.UnsupportedSaslMechanism)
		s.closeReason = fmt.Errorf("SASL mechanism %.100q is not served; use one of %v", request.Mechanism, access.Mechanisms)
		return response
	}
	s.bareTokens = request.Version == 0
	return response
}

func (s *session) saslAuthenticate(ctx context.Context, request *kmsg.SASLAuthenticateRequest) kmsg.Response {
	response := kmsg.NewPtrSASLAuthenticateResponse()
	err := cluster.Refuse(kerr.IllegalSaslState, "SaslAuthenticate must follow a SaslHandshake, on a port that asks for a login")
	if !s.loggedIn() && s.login != nil {
		response.SASLAuthBytes, err = s.stepLogin(ctx, request.SASLAuthBytes)
		s.closeReason = err
	}
	response.ErrorCode, response.ErrorMessage = s.describe(err)
	return response
}

// stepLogin takes one SCRAM message, and logs the client in after the last.
func (s *session) stepLogin(ctx context.Context, message []byte) ([]byte, error) {
	reply, err := s.login.Step(message)
	attempt := loginAttempt{host: s.host, user: s.login.Name()}
	if err == nil && !s.failedLogins.allows(attempt, time.Now()) {
		return nil, cluster.Refuse(kerr.SaslAuthenticationFailed,
			"too many failed logins as %.100q from %s; try again in %s", attempt.user, attempt.host, forgiveEvery)
	}
	if err == nil && s.login.Succeeded() {
		err = s.refreshGrants()
	}
	if err == nil {
		return reply, nil
	}
	s.failedLogins.record(attempt, time.Now())
	select {
	case <-time.After(failedLoginDelay):
	case <-ctx.Done():
	}
	return nil, cluster.Refuse(kerr.SaslAuthenticationFailed,
		"Authentication failed during authentication due to invalid credentials with SASL mechanism %s", s.login.Mechanism())
}

// bareToken takes a SCRAM message that is framed by its size alone, as clients
// send them after SaslHandshake v0. A failure has no answer but the close.
func (s *session) bareToken(ctx context.Context, message []byte, c *call) error {
	reply, err := s.stepLogin(ctx, message)
	if err != nil {
		return err
	}
	s.bareTokens = !s.loggedIn()
	w := writer{buf: c.out.Bytes()}
	w.length(len(reply))
	c.out.Set(append(w.buf, reply...))
	return nil
}
