// Package daemons talks to a cluster's storage daemons through the Kubernetes API server.
package daemons

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/kube"
)

const (
	// Bootstrap is the address at which Dial reaches whichever daemon is up.
	Bootstrap = "bootstrap:9092"

	clientID       = "kubectl-cordwood"
	dialTimeout    = 10 * time.Second
	daemonsKeptFor = 5 * time.Second
	// bootstrapAttempts is how many daemons are tried for one connection to Bootstrap.
	bootstrapAttempts = 4
)

// Cluster opens Kafka connections to the daemons of one TopicCluster.
type Cluster struct {
	kube *kube.Client
	name string
	user string

	mu        sync.Mutex
	daemons   map[string]*v1alpha1.Daemon // by advertised host
	refreshed time.Time
}

// Open returns the named cluster, or says why nothing in it can be reached. user is a TopicUser to log in as, or
// empty for full access.
func Open(ctx context.Context, client *kube.Client, name, user string) (*Cluster, error) {
	c := &Cluster{kube: client, name: name, user: user}
	// Kafka clients retry in silence, so a lack of rights or of daemons is best found here.
	conn, err := c.Dial(ctx, Bootstrap)
	if err != nil {
		return nil, err
	}
	return c, conn.Close()
}

// Dial connects to Bootstrap, or to an address that a daemon advertises. Every Kafka connection of the plugin, the
// proxy's too, is made here, and is ready for requests on return.
func (c *Cluster) Dial(ctx context.Context, address string) (net.Conn, error) {
	daemons, err := c.resolve(ctx, address)
	if err != nil {
		return nil, err
	}
	for _, daemon := range daemons {
		attempt, cancel := context.WithTimeout(ctx, dialTimeout)
		var conn net.Conn
		conn, err = c.dialDaemon(attempt, daemon)
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// Client returns a Kafka client whose connections are made by Dial.
func (c *Cluster) Client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(Bootstrap),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) { return c.Dial(ctx, address) }),
		kgo.ClientID(clientID),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.RetryTimeout(dialTimeout),
	}, options...)...)
}

// Admin calls use with an admin client, and closes it afterwards.
func (c *Cluster) Admin(use func(*kadm.Client) error) error {
	client, err := c.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	return use(kadm.NewClient(client))
}

// resolve returns the daemons to try for an address. Only a Daemon's own host is ever resolved, whatever a broker says.
func (c *Cluster) resolve(ctx context.Context, address string) ([]*v1alpha1.Daemon, error) {
	if address == Bootstrap {
		live, err := c.refresh(ctx)
		if err == nil && len(live) == 0 {
			err = fmt.Errorf(`cluster %s in namespace %s has no running daemon; see "kubectl cordwood status"`, c.name, c.kube.Namespace)
		}
		rand.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
		return live[:min(len(live), bootstrapAttempts)], err
	}
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if c.daemonAt(host) == nil {
		if _, err := c.refresh(ctx); err != nil {
			return nil, err
		}
	}
	if daemon := c.daemonAt(host); daemon != nil {
		return []*v1alpha1.Daemon{daemon}, nil
	}
	return nil, fmt.Errorf("no Daemon of cluster %s has the host %s", c.name, host)
}

// daemonAt forgets a Daemon after a while, since its listeners may change.
func (c *Cluster) daemonAt(host string) *v1alpha1.Daemon {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.refreshed) > daemonsKeptFor {
		return nil
	}
	return c.daemons[host]
}

// refresh reads the cluster's Daemons and returns the live ones.
func (c *Cluster) refresh(ctx context.Context) ([]*v1alpha1.Daemon, error) {
	daemons, err := kube.Daemons.List(ctx, c.kube, v1alpha1.ClusterLabel+"="+c.name)
	if err != nil {
		return nil, err
	}
	var live []*v1alpha1.Daemon
	byHost := map[string]*v1alpha1.Daemon{}
	for _, daemon := range daemons {
		byHost[daemon.Spec.Host] = &daemon
		if daemon.Live() {
			live = append(live, &daemon)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.daemons, c.refreshed = byHost, time.Now()
	return live, nil
}
