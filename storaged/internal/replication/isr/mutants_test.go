package isr

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "build the package without each rule in turn, and require its test to fail")

// mutant is the package with one rule taken out.
type mutant struct {
	rule, file, with, without string
	killer                    string // the start of the name of the test that must notice
}

var mutants = []mutant{
	{"never truncate to the high watermark", "follower.go", "m.newSession(0)\n}\n\n// newSession", "_ = m.log.TruncateTo(m.log.HighWatermark())\nm.newSession(0)\n}\n\n// newSession", "TestKIP101Restart"},
	{"truncate by epoch", "leader.go", " || end < fetch.Offset {", " {", "TestKIP101Refilled"},
	{"answer with the greatest epoch not above", "leader.go", "epoch < fetch.LastEpoch || ", "", "TestKIP279"},
	{"cut to the lesser end", "follower.go", "min(msg.Offset, ownEnd)", "msg.Offset + 0*ownEnd", "TestKIP279"},
	{"record the epoch on leading", "leader.go", "m.log.BeginEpoch(s.LeaderEpoch)", "error(nil)", "TestKafka5678"},
	{"fence other epochs", "leader.go", "msg.Epoch != m.leader.epoch || ", "", "TestKIP320"},
	{"hide a lagging high watermark", "leader.go", " && m.log.HighWatermark() >= m.leader.epochStart", "", "TestKIP207"},
	{"join from the epoch's start", "leader.go", " && p.acked >= m.leader.epochStart", "", "TestKafka5557NobodyJoinsAt"},
	{"join from the high watermark", "leader.go", "p.acked >= m.log.HighWatermark() && ", "", "TestKafka5557NobodyJoinsBelow"},
	{"wait for proposed members", "leader.go", " && !p.joining {", " {", "TestKIP497CommitsWaitFor"},
	{"a timeout is no refusal", "store.go", "case err != nil:", "case err != nil:\nm.settleJoins()", "TestKIP497CommitsWaitFor"},
	{"a read settles no write", "store.go", "m.leader != nil && s.PartitionEpoch > old.PartitionEpoch", "m.leader != nil", "TestKIP497CommitsWaitFor"},
	{"write again to settle a doubt", "store.go", " || m.leader != nil && m.joinsInDoubt()", "", "TestKIP497CommitsWaitFor"},
	{"removals count once stored", "govern.go", "m.due(p.deadline)) {", "m.due(p.deadline)) {\np.voter = false\nm.commit()", "TestKIP497CommitsWaitUntil"},
	{"a stopped replica stays out", "govern.go", " || member.Stopped", "", "TestKIP841"},
	{"join under the stored incarnation", "leader.go", "p.streaming && p.current &&", "p.streaming &&", "TestKIP903Old"},
	{"enrol before any role", "machine.go", `m.enrolled() && s.Leader != ""`, `s.Leader != ""`, "TestKIP903Old"},
	{"count acks of the stored incarnation", "leader.go", "if !p.current {", "if false {", "TestKIP903Acks"},
	{"never shrink below the minimum", "state.go", "len(s.InSync) > minInSync", "true", "TestKIP966InSync"},
	{"refuse acks=all below the minimum", "leader.go", "all && !m.Quorate()", "false", "TestKIP966InSync"},
	{"commit nothing below the minimum", "leader.go", "len(s.InSync) < m.MinInSync() || ", "", "TestKIP966Nothing"},
	{"a crash takes a replica out of sync", "member.go", "has(s.InSync, name) && !whole", "false && whole", "TestKIP966Last"},
	{"wait for every replica in sync", "election.go", "\t\treturn s.InSync\n", "return nil\n", "TestKIP966Last"},
	{"take a high watermark only at the log's end", "follower.go", "msg.Offset != end", "false", "TestKafka13230"},
	{"discard replies of an ended session", "follower.go", " || msg.Session != f.session", "", "TestKafka19223"},
	{"send nothing once deposed", "leader.go", "m.leader == nil || !p.streaming || p.session != msg.Session", "false", "TestKafka18852"},
	{"reset a log that is too far behind", "follower.go", "m.log.Reset(msg.Offset)", "nil", "TestKafka8037"},
	{"accept no older record", "store.go", "m.void || !rec.succeeds(&m.rec)", "m.void", "TestOlderRecord"},
	{"check a record that came during a call", "store.go", "m.doubted && rec.Version", "false && rec.Version", "TestRecordThatArrives"},
	{"rebuild a status that went back", "store.go", " || m.rewound\n", "\n", "TestStatusThatWentBack"},
	{"compare epochs with the log's", "machine.go", "= log.LatestEpoch()", "= -1", "TestStatusOlder"},
	{"a restored object's status is void", "store.go", "m.void = s.Object != rec.UID || ", "m.void = ", "TestStatusOfAnother"},
	{"rebuild from every replica", "election.go", "return s.Member(name).Reported", "return true", "TestRebuildWaits"},
	{"rank logs by epoch first", "state.go", "cmp.Compare(p.Epoch, q.Epoch), ", "", "TestRebuildWaits"},
	{"only equal logs start in sync", "election.go", "member.Position == me.Position && ", "", "TestRebuildWaits"},
	{"new replicas vouch for nothing", "election.go", "member.Position.Epoch >= 0", "true", "TestRebuildDoesNotGiveUp"},
	{"a replica that has left is no rival", "election.go", "m.forgetLeavers(s)", "", "TestElectionDoesNotWait"},
	{"the best log leads", "election.go", " && len(better) == 0", "", "TestAfterAPowerCut"},
	{"a damaged log does not outrank", "election.go", "(safe || order == 0)", "order == 0", "TestDamagedLog"},
	{"a damaged log does not lead", "member.go", "Damaged: m.damaged()", "Damaged: false", "TestDamagedLog"},
	{"damage ends an incarnation", "member.go", "m.self.Incarnation++", "", "TestLeaderThatFindsDamage"},
	{"and so does damage after a repair", "machine.go", "m.self.Incarnation++", "", "TestDamageRightAfter"},
	{"another volume is no candidate", "member.go", "intact := sameCopy &&", "intact := (sameCopy || true) &&", "TestWithEveryGoodCopyLost"},
	{"a new copy is no candidate", "member.go", " && !m.self.Created", "", "TestWithEveryGoodCopyLost"},
	{"no candidate, no leader", "election.go", "return len(s.Candidates) > 0", "return true", "TestWithEveryGoodCopyLost"},
	{"unclean elections wait", "election.go", `m.rec.State.Leader != ""`, "false", "TestUncleanElectionWaits"},
	{"and count their turns from being allowed", "election.go", ", m.uncleanAt)", ")", "TestUncleanElectionTurnedOn"},
	{"and from the store's return", "election.go", "at = max(at, m.recoveredAt)", "", "TestUncleanElectionAfter"},
	{"and wait longer for a running replica", "election.go", "m.peer(name).link == Up", "false", "TestUncleanElectionTurnedOn"},
	{"and take a damaged log before an empty one", "election.go", "(safe || order == 0)", "true", "TestUncleanElectionPrefers"},
	{"skip unknown epochs", "election.go", "s.LeaderEpoch += unknownEpochs", "", "TestUncleanRebuild"},
	{"followers record the epoch", "follower.go", "m.log.NoteEpoch(f.epoch)", "error(nil)", "TestFollowerRecords"},
	{"and save it before they acknowledge", "follower.go", " && !m.log.EpochUnsaved()", "", "TestFollowerRecords"},
	{"never cut committed records", "follower.go", " && !explained", " && !explained && false", "TestFollowerKeeps"},
	{"followers report what is synced", "follower.go", "f.ackedFrom = m.held()", "f.ackedFrom = m.log.EndOffset()", "TestWithFlush"},
	{"the leader counts what is synced", "leader.go", "mark := m.held()", "mark := m.log.EndOffset()", "TestWithFlush"},
	{"commit nothing past candidates", "leader.go", " || len(s.Candidates) > 0", "", "TestNothingIsCommittedWhile"},
	{"a clean stop must be proved", "member.go", " && old.Position == m.position()", "", "TestCleanStop"},
	{"only a replica in sync takes over", "suspicion.go", "if has(s.InSync, m.self.Name) {\n\t\tm.crown", "if true {\n\t\tm.crown", "TestFollowerOutOfSync"},
	{"delete once replaced", "store.go", "return !has(s.InSync, name)", "return false", "TestCopyIsDeleted"},
	{"delete only the volume named", "store.go", "slices.Contains(m.rec.Removed, Removal{m.self.Name, m.self.Directory})", "len(m.rec.Removed) > 0", "TestCopyIsDeleted"},
	{"delete on a fresh read", "store.go", " || m.removable() && !m.confirmed", "", "TestCopyIsDeleted"},
	{"defaults follow replicas in sync", "govern.go", "max(s.Factor, m.wantedInSync(s))", "3", "TestJoiningReplica"},
	{"drain before a handover", "govern.go", "m.log.HighWatermark() < m.log.EndOffset() &&", "false &&", "TestStoppingLeader"},
	{"a leader clears a mark", "govern.go", `s.SuspectedBy = ""`, "", "TestHealthyLeaderStays"},
	{"a follower out of sync waits for the leader's watch", "suspicion.go", "limit = markLimitOthers", "", "TestHealthyLeaderStaysThrough"},
	{"no mark counts just after an outage", "suspicion.go", "max(m.markedAt+limit, m.recoveredAt)", "m.markedAt + limit", "TestHealthyLeaderStaysThrough"},
	{"one follower's word is not enough", "suspicion.go", "inSync && m.now < f.agreedUntil", "inSync", "TestHealthyLeaderStays"},
	{"two followers' word is", "suspicion.go", "inSync && m.now < f.agreedUntil", "false", "TestWritesResume"},
	{"an isolated leader refuses writes", "leader.go", "case l.isolated:", "case false:", "TestLeaderThatHearsNobody"},
	{"and a session without acknowledgements is no company", "leader.go", " && !m.due(p.deadline)", "", "TestDeposedLeader"},
	{"a leader without the store asks to be replaced", "store.go", "m.sayStranded()", "", "TestLeaderThatNeedsTheStore"},
	{"a leader that cannot read steps down", "govern.go", " && !l.useless", "", "TestFailedLeader"},
	{"lead only once the epoch is saved", "leader.go", "err, leaving; !leaving {", "err, leaving; false {", "TestPassingError"},
	{"an unknown incarnation is news of the store", "leader.go", "p.voter && p.incarnation !=", "false && p.incarnation !=", "TestLeaderThatNeedsTheStore"},
	{"drop a follower that is behind", "govern.go", " || m.due(p.deadline)", "", "TestWritesResume"},
	{"leadership returns", "govern.go", "!leaving && heir != m.rec.Replicas[0]", "!leaving", "TestSimulation"},
	{"repair before following", "follower.go", "f.sendFetch = m.repair()", "f.sendFetch = true", "TestFollowerThatFindsDamage"},
}

// TestMutants always checks that the table matches the source. With -mutants it runs them.
func TestMutants(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.rule, func(t *testing.T) {
			source, err := os.ReadFile(m.file)
			if n := strings.Count(string(source), m.with); n != 1 {
				t.Fatalf("%s has %q %d times (%v)", m.file, m.with, n, err)
			}
			if *runMutants {
				m.mustDie(t, strings.Replace(string(source), m.with, m.without, 1))
			}
		})
	}
}

func (m mutant) mustDie(t *testing.T, source string) {
	dir := t.TempDir()
	mutated, overlay := filepath.Join(dir, m.file), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{m.file: mutated}})
	if err != nil {
		t.Fatal(err)
	}
	for path, content := range map[string][]byte{mutated: []byte(source), overlay: replace} {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	output, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", "^"+m.killer, ".", "-seeds=20000").CombinedOutput()
	if !strings.Contains(string(output), "--- FAIL: "+m.killer) {
		t.Errorf("%s does not fail without this rule:\n%s", m.killer, output)
	}
}
