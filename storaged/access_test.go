package storaged

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/server"
)

// closedPort asks for a login. Its one user is called app.
type closedPort struct {
	addr  string
	users atomic.Pointer[access.Users]
}

func (d *testDaemon) listenClosed(grants ...access.Grant) *closedPort {
	p := new(closedPort)
	p.set("secret", grants...)
	p.addr = d.listen(server.Endpoint{Users: p.users.Load})
	return p
}

func (p *closedPort) set(password string, grants ...access.Grant) {
	// One iteration, because these tests log in hundreds of times.
	factors := scram.KeyFactors{Salt: "0123456789abcdef", Iters: 1}
	verifier := must(must(scram.SHA512.NewClient("app", password, "")).GetStoredCredentialsWithError(factors))
	p.users.Store(&access.Users{
		ByName: map[string]access.User{"app": {Verifiers: map[string]scram.StoredCredentials{access.ScramSHA512: verifier}, Grants: grants}},
		Decoy:  access.Decoy{Key: []byte("key"), SaltBytes: 16, Iterations: 1},
	})
}

func (p *closedPort) session(t *testing.T) *client {
	t.Helper()
	c := dial(t, p.addr)
	if err := c.logIn("app", "secret"); err != nil {
		t.Fatal(err)
	}
	return c
}

func onTopic(operations access.Operations) access.Grant {
	return access.Grant{Kind: access.Topic, Name: "t", Prefix: true, Operations: operations}
}

func onGroup(operations access.Operations) access.Grant {
	return access.Grant{Kind: access.Group, Name: "g", Operations: operations}
}

// needs holds, for every API, the grants without any one of which Kafka refuses the sample.
var needs = map[kmsg.Key][]access.Grant{
	kmsg.Produce:                 {onTopic(access.Write)},
	kmsg.Fetch:                   {onTopic(access.Read)},
	kmsg.ListOffsets:             {onTopic(access.Describe)},
	kmsg.Metadata:                {onTopic(access.Describe)},
	kmsg.OffsetCommit:            {onGroup(access.Read), onTopic(access.Read)},
	kmsg.OffsetFetch:             {onGroup(access.Describe), onTopic(access.Describe)},
	kmsg.FindCoordinator:         {onGroup(access.Describe)},
	kmsg.JoinGroup:               {onGroup(access.Read)},
	kmsg.Heartbeat:               {onGroup(access.Read)},
	kmsg.LeaveGroup:              {onGroup(access.Read)},
	kmsg.SyncGroup:               {onGroup(access.Read)},
	kmsg.DescribeGroups:          {onGroup(access.Describe)},
	kmsg.ListGroups:              {},
	kmsg.SASLHandshake:           {},
	kmsg.ApiVersions:             {},
	kmsg.CreateTopics:            {onTopic(access.Create)},
	kmsg.DeleteTopics:            {onTopic(access.Delete)},
	kmsg.DeleteRecords:           {onTopic(access.Delete)},
	kmsg.InitProducerID:          {{Kind: access.Cluster, Operations: access.IdempotentWrite}},
	kmsg.OffsetForLeaderEpoch:    {onTopic(access.Describe)},
	kmsg.DescribeConfigs:         {onTopic(access.DescribeConfigs)},
	kmsg.AlterConfigs:            {onTopic(access.AlterConfigs)},
	kmsg.DescribeLogDirs:         {{Kind: access.Cluster, Operations: access.Describe}},
	kmsg.SASLAuthenticate:        {},
	kmsg.CreatePartitions:        {onTopic(access.Alter)},
	kmsg.DeleteGroups:            {onGroup(access.Delete)},
	kmsg.IncrementalAlterConfigs: {onTopic(access.AlterConfigs)},
	kmsg.OffsetDelete:            {onGroup(access.Delete), onTopic(access.Read)},
	kmsg.DescribeCluster:         {},
}

var refusals = map[access.Kind]error{
	access.Topic: kerr.TopicAuthorizationFailed, access.Group: kerr.GroupAuthorizationFailed, access.Cluster: kerr.ClusterAuthorizationFailed,
}

// allBut returns every operation that neither is nor implies the one granted.
func allBut(grant access.Grant) access.Grant {
	needed := grant.Operations
	grant.Operations = 0
	for operation := access.Read; operation <= access.IdempotentWrite; operation <<= 1 {
		if !(access.Grants{{Kind: grant.Kind, Name: "*", Operations: operation}}).Allow(needed, grant.Kind, "") {
			grant.Operations |= operation
		}
	}
	return grant
}

func TestEveryAPIAsAllowedDeniedAndNotLoggedIn(t *testing.T) {
	d := startWithSamples(t, nil)
	port := d.listenClosed()
	c, open := port.session(t), dial(t, d.addr)
	for _, request := range samples(t) {
		key := kmsg.Key(request.Key())
		grants, listed := needs[key]
		if !listed {
			t.Fatalf("%s is served, and this test does not know what it needs", key.Name())
		}
		open.ask(sample(kmsg.OffsetCommit, 8)) // an earlier sample may have deleted the group

		stranger := dial(t, port.addr)
		if stranger.send(request); key == kmsg.ApiVersions || key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate {
			stranger.receive(request)
		} else {
			stranger.wantClosed(key.Name() + " before a login")
		}

		for i, missing := range grants {
			port.set("secret", slices.Concat(grants[:i], grants[i+1:], access.Grants{allBut(missing)})...)
			response := c.ask(request)
			// This version has no place for the code, so Kafka answers with no directory.
			if dirs, ok := response.(*kmsg.DescribeLogDirsResponse); ok && dirs.Version < 3 && len(dirs.Dirs) == 0 {
				continue
			}
			if got := errorsIn(response); !slices.Contains(got, refusals[missing.Kind]) {
				t.Errorf("%s v%d without %+v: %v", key.Name(), request.GetVersion(), missing, got)
			}
		}

		port.set("secret", grants...)
		got := errorsIn(c.ask(request))
		for _, refusal := range refusals {
			if slices.Contains(got, refusal) {
				t.Errorf("%s v%d with %+v: %v", key.Name(), request.GetVersion(), grants, got)
			}
		}
	}
}

func TestListsHideWhatTheUserMayNotSee(t *testing.T) {
	d := startWithSamples(t, nil)
	d.createTopic("secret", 1)
	port := d.listenClosed(onTopic(access.Describe))
	c := port.session(t)
	if got := c.ask(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse).Topics; len(got) != 1 || *got[0].Topic != "t" {
		t.Errorf("topics: %+v", got)
	}
	for _, name := range []string{"secret", "absent"} {
		got := errorsIn(c.ask(&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}))
		if !slices.Equal(got, []error{kerr.TopicAuthorizationFailed}) {
			t.Errorf("topic %s: %v", name, got)
		}
	}
	groups := func() int { return len(c.ask(sample(kmsg.ListGroups, 4)).(*kmsg.ListGroupsResponse).Groups) }
	if groups() != 0 {
		t.Error("a group is listed without a grant")
	}
	port.set("secret", onGroup(access.Describe))
	if groups() != 1 {
		t.Error("the group is not listed with a grant")
	}
	all := &kmsg.OffsetFetchRequest{Version: 7, Group: "g"}
	if got := c.ask(all).(*kmsg.OffsetFetchResponse); got.ErrorCode != 0 || len(got.Topics) != 0 {
		t.Errorf("offsets of a hidden topic: %+v", got)
	}
}

func TestChangesToAUserReachALongPoll(t *testing.T) {
	port := startWithSamples(t, nil).listenClosed(onTopic(access.Read))
	poll := fetchRequest("t", 0, 0)
	poll.MaxWaitMillis = 2 * int32(patience.Milliseconds())

	c := port.session(t)
	c.send(poll)
	port.set("secret")
	if got := errorsIn(c.receive(poll)); !slices.Equal(got, []error{kerr.TopicAuthorizationFailed}) {
		t.Errorf("after the grant was revoked: %v", got)
	}

	port.set("secret", onTopic(access.Read))
	c.send(poll)
	port.set("changed", onTopic(access.Read))
	c.wantClosed("the password changed")
}

func TestGuessingIsSlowedDown(t *testing.T) {
	port := startDaemon(t, nil).listenClosed()
	var guesses sync.WaitGroup
	for range 100 {
		c := dial(t, port.addr)
		guesses.Go(func() {
			if err := c.logIn("app", "guess"); !errors.Is(err, kerr.SaslAuthenticationFailed) {
				t.Errorf("a wrong password gave %v", err)
			}
			c.wantClosed("a failed login")
		})
	}
	guesses.Wait()
	// On a slow machine a failure may have been forgiven since.
	for range 20 {
		if err := dial(t, port.addr).logIn("app", "guess"); strings.Contains(err.Error(), "too many failed logins") {
			return
		}
	}
	t.Error("no guess was turned away unheard")
}
