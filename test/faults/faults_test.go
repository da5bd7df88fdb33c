//go:build faults

package faults

import (
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
	"github.com/cordwood-io/cordwood/test/internal/workload"
)

var (
	duration = flag.Duration("duration", 0, "go on with random faults until this much time has passed")
	rate     = flag.Int("rate", 200, "records a second")
	seed     = flag.Uint64("seed", 0, "chooses the faults and their victims; 0 takes the time")
)

const (
	partitions = 6
	// longOutage lets the daemons' watches back off as far as they will.
	longOutage = 6 * time.Second
)

// scene is what a fault works on: a healthy partition, its leader and one of its followers.
type scene struct {
	topic
	load             *workload.Load
	target           *v1alpha1.Partition
	leader, follower string
	bootstrap        string
	// backup is the target as it was before the first fault.
	backup *v1alpha1.Partition
}

// fault breaks something, requires what must hold meanwhile, and mends it.
type fault struct {
	name string
	run  func(scene)
}

// everyRun has each row of the table in docs/replication.md, but for TestNoSafeLeader's.
var everyRun = []fault{
	{"a pod stops normally and returns on a new address, with DNS down", scene.moveWithoutDNS},
	{"the leader is killed, with the operator down", scene.killWithoutOperator},
	{"the leader freezes", func(s scene) { s.doWithout(s.leader, s.Freeze(s.leader)) }},
	{"the leader is cut off", func(s scene) { s.doWithout(s.leader, s.Cut(s.leader, nodetest.Everything)) }},
	{"the group's coordinator is killed", scene.killCoordinator},
	{"the leader's PVC is lost", func(s scene) { s.refilling(func() { s.loseVolume(s.leader) }, s.leader) }},
	{"the leader's log is damaged", scene.damageLog},
	{"a Partition is deleted", scene.deletePartition},
	{"a Partition's status is restored from a backup", scene.restoreStatus},
	{"every replica is killed at once", scene.killAll},
	{"a follower reaches only the API", scene.isolateFollower},
	{"the API server is down, and a follower freezes", scene.stopAPIServer},
}

// longRuns adds variations.
var longRuns = []fault{
	{"the leader stops normally", func(s scene) { s.restarting(func() { s.deletePod(s.leader) }, s.leader) }},
	{"the leader is killed", func(s scene) { s.restarting(func() { s.kill(s.leader) }, s.leader) }},
	{"the leader and a follower are killed", func(s scene) { s.restarting(func() { s.kill(s.leader, s.follower) }, s.leader, s.follower) }},
	{"a follower freezes", func(s scene) { s.doWithout(s.follower, s.Freeze(s.follower)) }},
	{"a follower is cut off", func(s scene) { s.doWithout(s.follower, s.Cut(s.follower, nodetest.Everything)) }},
	{"the leader is cut from its followers", func(s scene) { s.doWithout(s.leader, s.Cut(s.leader, nodetest.PodNetwork)) }},
	{"the leader is cut from its followers and the API", func(s scene) {
		s.doWithout(s.leader, s.Cut(s.leader, nodetest.PodNetwork, nodetest.APIServer))
	}},
	{"a follower reaches only the API, which returns from an outage", scene.isolateFollowerInAnOutage},
	{"a follower falls behind, and then the leader's PVC is lost", func(s scene) {
		s.refilling(func() {
			thaw := s.Freeze(s.follower)
			s.awaitWithout(s.follower)
			s.load.AwaitWrites()
			s.loseVolume(s.leader)
			thaw()
		}, s.leader)
	}},
}

func TestFaults(t *testing.T) {
	if *seed == 0 {
		*seed = uint64(time.Now().UnixNano())
	}
	t.Logf("-seed=%d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	orders, bootstrap := newTopic(t, partitions)
	backups := orders.awaitHealthy()
	orders.offsets().awaitHealthy()
	load := workload.New(t, bootstrap, orders.name, partitions)
	load.Start(*rate)
	load.AwaitWrites()
	load.AwaitCommits()

	start, count := time.Now(), 0
	for all := slices.Concat(everyRun, longRuns); !t.Failed() && (count < len(everyRun) || time.Since(start) < *duration); count++ {
		f := all[random.IntN(len(all))]
		if count < len(all) {
			f = all[count]
		}
		i := random.IntN(partitions)
		s := scene{topic: orders, load: load, bootstrap: bootstrap, target: &orders.awaitHealthy()[i], backup: &backups[i]}
		s.leader = s.target.CurrentLeader()
		s.follower = slices.DeleteFunc(s.target.CaughtUp(), func(name string) bool { return name == s.leader })[random.IntN(2)]
		began := time.Now()
		t.Logf("%s (%s, led by %s)", f.name, s.target.Name, s.leader)
		f.run(s)
		orders.awaitPods()
		orders.offsets().awaitPods()
		orders.awaitHealthy()
		load.AwaitWrites()
		load.AwaitCommits()
		t.Logf("    healed after %v; the slowest write took %v", time.Since(began).Round(100*time.Millisecond), load.TakeLongestWait())
	}

	load.Finish()
	orders.awaitHealthy()
	load.ExpectClean(orders.Namespace)
	t.Logf("%d faults in %v", count, time.Since(start).Round(time.Second))
}

// doWithout requires writes to resume while a daemon is out of reach.
func (s scene) doWithout(daemon string, heal func()) {
	began := time.Now()
	s.awaitWithout(daemon)
	s.t.Logf("    writable without %s after %v", daemon, time.Since(began).Round(100*time.Millisecond))
	s.load.AwaitWrites()
	heal()
}

// stopAPI also restarts what else has lost its watches. After a few outages those would take minutes
// to come back, and no pod would be replaced meanwhile. The daemons and the operator get no such help.
func (s scene) stopAPI() (start func()) {
	startAPI := nodetest.StopComponent(s.t, "apiserver")
	return func() {
		began := time.Now()
		startAPI()
		s.t.Logf("    the API took %v to start", time.Since(began).Round(100*time.Millisecond))
		for _, name := range []string{"scheduler", "kubelet"} {
			nodetest.StopComponent(s.t, name)()
		}
	}
}

func (s scene) moveWithoutDNS() {
	start := nodetest.StopComponent(s.t, "coredns")
	s.restarting(func() { s.deletePod(s.leader) }, s.leader)
	start()
}

func (s scene) killWithoutOperator() {
	start := nodetest.StopOperator(s.t)
	s.restarting(func() { s.kill(s.leader) }, s.leader)
	s.load.AwaitWrites()
	start()
}

func (s scene) killCoordinator() {
	admin := kadm.NewClient(kafkatest.Client(s.t, s.bootstrap))
	var daemon string
	await.Until(s.t, "the coordinator", func() error {
		coordinator := admin.FindGroupCoordinators(s.t.Context(), workload.Group)[workload.Group]
		daemon, _, _ = strings.Cut(coordinator.Host, ".")
		return coordinator.Err
	})
	s.offsets().restarting(func() { s.kill(daemon) }, daemon)
}

func (s scene) killAll() {
	s.restarting(func() { s.kill(s.target.Spec.Replicas...) }, s.target.Spec.Replicas...)
}

// damageLog overwrites the end of a committed batch. The final comparison of replicas shows the repair.
func (s scene) damageLog() {
	files := s.LogFiles(s.target, s.leader)
	file, err := os.OpenFile(files[len(files)-1], os.O_WRONLY, 0)
	s.must(err)
	info, err := file.Stat()
	s.must(err)
	s.load.AwaitWrites()
	s.load.AwaitCommits() // nobody reads those bytes again
	s.restarting(func() {
		_, err = file.WriteAt([]byte("damage"), info.Size()-8)
		s.must(err)
		s.must(file.Close())
		s.kill(s.leader)
	}, s.leader)
}

func (s scene) deletePartition() {
	s.must(s.Client.Delete(s.t.Context(), s.target))
	s.awaitRebuilt()
}

func (s scene) restoreStatus() {
	await.Until(s.t, "the restore", func() error {
		p := s.partition(int(s.target.Spec.Index))
		p.Status = s.backup.Status
		return s.Client.Status().Update(s.t.Context(), p)
	})
	if s.target.Status.PartitionEpoch > s.backup.Status.PartitionEpoch {
		s.awaitRebuilt()
	}
}

func (s scene) awaitRebuilt() {
	s.awaitAll("a leader above every earlier epoch", func(p *v1alpha1.Partition) bool {
		return p.Name != s.target.Name || p.CurrentStatus().RecoveryEpoch > s.target.Status.LeaderEpoch
	})
}

func (s scene) isolateFollower() {
	s.leadersOutlast(func(follower string) func() { return s.Cut(follower, nodetest.PodNetwork) })
}

// isolateFollowerInAnOutage lets the follower make its marks while the leaders' watches are still reconnecting.
func (s scene) isolateFollowerInAnOutage() {
	s.leadersOutlast(func(follower string) func() {
		cut := s.CutLater(follower, nodetest.PodNetwork)
		start := s.stopAPI()
		heal := cut()
		time.Sleep(longOutage)
		start()
		return heal
	})
}

// leadersOutlast requires the other daemons to keep what they lead while a follower reaches only the API.
func (s scene) leadersOutlast(isolate func(follower string) (heal func())) {
	before := s.awaitPreferredLeaders()
	follower := s.target.Spec.Replicas[1]
	heal := isolate(follower)
	s.awaitWithout(follower)
	// It takes three writes for a leader to drop the follower, for that to leave a mark, and for the leader to clear it.
	after := s.awaitAll("the leaders' answers", func(p *v1alpha1.Partition) bool {
		old := &before[p.Spec.Index]
		return old.CurrentLeader() == follower || p.Status.PartitionEpoch >= old.Status.PartitionEpoch+3 && p.Status.SuspectedBy == ""
	})
	for i, p := range after {
		if old := before[i].Status; old.Leader != follower && (p.Status.Leader != old.Leader || p.Status.LeaderEpoch != old.LeaderEpoch) {
			s.t.Errorf("%s deposed %s, the healthy leader of %s: %+v", follower, old.Leader, p.Name, p.Status)
		}
	}
	s.load.AwaitWrites()
	heal()
}

func (s scene) stopAPIServer() {
	process, err := os.FindProcess(s.PID(s.follower))
	s.must(err)
	s.awaitPreferredLeaders() // a handover pauses writes until the API answers
	start := s.stopAPI()
	s.load.AwaitWrites()
	s.load.AwaitCommits()
	s.must(process.Signal(syscall.SIGSTOP))
	start()
	s.doWithout(s.follower, func() { s.must(process.Signal(syscall.SIGCONT)) })
}

// TestNoSafeLeader destroys the only two copies of some records. That also plants a real loss, which
// the checker must find.
func TestNoSafeLeader(t *testing.T) {
	const safe, doomed = 20, 7
	orders, bootstrap := newTopic(t, 1)
	load := workload.New(t, bootstrap, orders.name, 1)
	load.Write(safe)
	replicas := orders.partition(0).Spec.Replicas
	heal := orders.Cut(replicas[2], nodetest.PodNetwork)
	orders.awaitWithout(replicas[2])
	load.Write(doomed)
	orders.loseVolume(replicas[0])
	orders.loseVolume(replicas[1])
	orders.awaitAll("no safe leader", func(p *v1alpha1.Partition) bool {
		return p.Status.Offline != nil && p.Status.Offline.Reason == v1alpha1.OfflineNoSafeLeader
	})
	heal()
	orders.AwaitTopic(orders.name, "offline, with the way out", func(object *v1alpha1.Topic) bool {
		offline := meta.FindStatusCondition(object.Status.Conditions, v1alpha1.ConditionPartitionsOffline)
		return offline != nil && offline.Reason == v1alpha1.OfflineNoSafeLeader && strings.Contains(offline.Message, "unclean.leader.election.enable")
	})

	orders.PatchTopic(orders.name, "{config: {unclean.leader.election.enable: true}}")
	orders.awaitHealthy()
	found, records := load.Verdict(orders.Namespace)
	delete(found, workload.Unread) // there is no group
	if records != safe || len(found[workload.Lost]) != doomed || len(found) != 1 {
		t.Errorf("want %d records and %d lost; got %d and %v", safe, doomed, records, found)
	}
}
