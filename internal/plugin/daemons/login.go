package daemons

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/kube"
	"github.com/cordwood-io/cordwood/internal/secrets"
)

const maxLoginAnswer = 16 << 10

// chooseListener takes the listener that needs least of the user, or with asUser one that asks for a login.
func chooseListener(listeners []v1alpha1.Listener, asUser bool) (v1alpha1.Listener, bool) {
	for _, fits := range []func(v1alpha1.Listener) bool{
		func(l v1alpha1.Listener) bool { return !asUser && !l.TLS && !l.NeedsLogin() },
		func(l v1alpha1.Listener) bool { return !asUser || l.NeedsLogin() },
	} {
		if i := slices.IndexFunc(listeners, fits); i >= 0 {
			return listeners[i], true
		}
	}
	return v1alpha1.Listener{}, false
}

// dialDaemon returns a connection that is past TLS and the login, if the daemon asks for them. It reads the Secret
// each time, so that a proxy outlives a change of password or CA.
func (c *Cluster) dialDaemon(ctx context.Context, daemon *v1alpha1.Daemon) (net.Conn, error) {
	listener, found := chooseListener(daemon.Status.Listeners, c.user != "")
	switch {
	case !found && c.user != "":
		return nil, fmt.Errorf("daemon %s has no listener on which to log in as %s", daemon.Name, c.user)
	case !found:
		return nil, fmt.Errorf("daemon %s has no listener open", daemon.Name)
	case !listener.TLS && !listener.NeedsLogin():
		return c.kube.DialPod(ctx, daemon.Name, int(listener.Port))
	}
	name := c.user
	if name == "" {
		name = secrets.PluginName(c.name)
	}
	secret, err := kube.Secrets.Get(ctx, c.kube, name)
	if err != nil {
		return nil, fmt.Errorf("cluster %s needs credentials; those of a TopicUser work with --topic-user: %w", c.name, err)
	}
	tunnel, err := c.kube.DialPod(ctx, daemon.Name, int(listener.Port))
	if err != nil {
		return nil, err
	}
	cancelClose := context.AfterFunc(ctx, func() { _ = tunnel.Close() })
	conn, err := enter(ctx, tunnel, daemon.Spec.Host, listener, secret.Data)
	if !cancelClose() {
		err = ctx.Err()
	}
	if err != nil {
		_ = tunnel.Close()
		return nil, fmt.Errorf("connect to daemon %s with Secret %s: %w", daemon.Name, name, err)
	}
	return conn, nil
}

func enter(ctx context.Context, conn net.Conn, host string, listener v1alpha1.Listener, secret map[string][]byte) (net.Conn, error) {
	if listener.TLS {
		config := &tls.Config{ServerName: host}
		if ca := secret[secrets.CAKey]; len(ca) > 0 {
			config.RootCAs = x509.NewCertPool()
			config.RootCAs.AppendCertsFromPEM(ca)
		}
		secure := tls.Client(conn, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			return nil, err
		}
		conn = secure
	}
	if !listener.NeedsLogin() {
		return conn, nil
	}
	return conn, logIn(ctx, conn, scram.Auth{User: string(secret[secrets.UsernameKey]), Pass: string(secret[secrets.PasswordKey])})
}

// logIn is by hand, because the proxy hands the connection to a client that knows of no login.
func logIn(ctx context.Context, conn net.Conn, auth scram.Auth) error {
	mechanism := auth.AsSha512Mechanism()
	handshake := kmsg.SASLHandshakeResponse{Version: 1}
	if err := ask(conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanism.Name()}, &handshake); err != nil {
		return err
	}
	if err := kerr.ErrorForCode(handshake.ErrorCode); err != nil {
		return err
	}
	session, message, err := mechanism.Authenticate(ctx, "")
	for done := false; err == nil && !done; {
		answer := kmsg.SASLAuthenticateResponse{Version: 1}
		if err := ask(conn, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message}, &answer); err != nil {
			return err
		}
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return fmt.Errorf("log in as %s: %w", auth.User, err)
		}
		done, message, err = session.Challenge(answer.SASLAuthBytes)
	}
	return err
}

// ask takes a version that has no tagged fields.
func ask(conn net.Conn, request kmsg.Request, answer kmsg.Response) error {
	if _, err := conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, request, 0)); err != nil {
		return err
	}
	var head struct{ Size, CorrelationID int32 }
	if err := binary.Read(conn, binary.BigEndian, &head); err != nil {
		return err
	}
	if head.Size < 4 || head.Size > maxLoginAnswer {
		return fmt.Errorf("the answer to %s claims %d bytes", kmsg.NameForKey(request.Key()), head.Size)
	}
	body := make([]byte, head.Size-4)
	if _, err := io.ReadFull(conn, body); err != nil {
		return err
	}
	return answer.ReadFrom(body)
}
