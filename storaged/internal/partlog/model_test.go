package partlog

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

var (
	seeds     = flag.Uint64("seeds", 60, "how many seeds the model test runs")
	firstSeed = flag.Uint64("seed", 1, "the first seed of the model test")
)

// model is a log as a list of records, beside the real one.
type model struct {
	*rig
	random     *rand.Rand
	want       []record
	start, end int64
	synced     int64
	epoch      int32
	// written holds each producer's batches, and where they went.
	written map[int64][]writtenBatch
	history []string
}

type writtenBatch struct {
	batch  batch.Batch
	offset int64
}

func TestTheLogBehavesLikeAListOfRecords(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{rig: newRig(t, seed), random: rand.New(rand.NewPCG(seed, 0)), written: map[int64][]writtenBatch{}}
			defer func() {
				if t.Failed() {
					t.Log(m.history, m.bases(), m.Stats())
				}
			}()
			m.lazy = seed%2 == 0
			must(t, m.boot(false))
			m.run(80)
		})
	}
}

func (m *model) run(steps int) {
	type action struct {
		name   string
		weight int
		do     func()
	}
	var actions []action
	for _, a := range []action{
		{"lead", 14, m.lead}, {"follow", 4, m.follow}, {"retry", 2, m.retry}, {"epoch", 1, m.newEpoch},
		{"sync", 2, m.sync}, {"commit", 4, m.commit}, {"truncate", 1, m.truncate}, {"delete", 1, m.deleteRecords},
		{"configure", 2, m.reconfigure}, {"maintain", 2, m.maintain}, {"compact", 3, m.compact},
		{"restart", 1, m.cleanRestart}, {"kill", 1, m.kill}, {"power cut", 1, m.powerCut},
	} {
		actions = append(actions, slices.Repeat([]action{a}, a.weight)...)
	}
	for step := range steps {
		a := actions[m.random.IntN(len(actions))]
		m.history = append(m.history, a.name)
		m.clock.Add(m.random.Int64N(100))
		a.do()
		m.want = slices.DeleteFunc(m.want, func(r record) bool { return r.offset < m.start || r.offset >= m.end })
		equal(m, "start and end", [2]int64{m.StartOffset(), m.EndOffset()}, [2]int64{m.start, m.end})
		if got := m.records(); !slices.Equal(got, m.want) {
			equal(m, "records", got, m.want)
		}
		equal(m, "damage", m.Damage(), nil)
		if step%8 == 7 {
			m.checkLookups(m.want)
		}
	}
	m.stop()
}

// next makes a batch and adds it to the list.
func (m *model) next(producerID int64) batch.Batch {
	b := batch.Builder{}
	if m.random.IntN(8) == 0 {
		b.Compression.Codec = batch.Snappy
	}
	if producerID > 0 {
		b.Producer = &batch.Producer{ID: producerID}
		if before := m.written[producerID]; len(before) > 0 {
			b.Producer.BaseSequence = before[len(before)-1].batch.LastSequence() + 1
		}
	}
	records := make([]record, 1+m.random.IntN(3))
	for i := range records {
		records[i] = record{m.end + int64(i), m.clock.Load() - m.random.Int64N(300), m.epoch, fmt.Sprint(m.random.IntN(12)), ""}
		if m.random.IntN(6) > 0 {
			records[i].value = strings.Repeat(fmt.Sprint(m.random.IntN(1000)), 1+m.random.IntN(30))
		}
	}
	built := build(b, records...)
	m.written[producerID] = append(m.written[producerID], writtenBatch{slices.Clone(built), m.end})
	m.want, m.end = append(m.want, records...), m.end+int64(len(records))
	return built
}

func (m *model) lead() {
	appends, offsets := make([]Append, 1+m.random.IntN(4)), []int64{}
	for i := range appends {
		offsets = append(offsets, m.end)
		appends[i].Records = m.next(m.random.Int64N(3))
	}
	m.AppendAsLeader(appends, m.epoch)
	for i, a := range appends {
		must(m, a.Err)
		equal(m, "offset", a.BaseOffset, offsets[i])
	}
}

func (m *model) follow() {
	var batches []byte
	for range 1 + m.random.IntN(5) {
		if m.random.IntN(5) == 0 { // as after compaction
			m.end += m.random.Int64N(10)
		}
		offset := m.end
		b := m.next(m.random.Int64N(3))
		b.SetBaseOffset(offset)
		b.SetLeaderEpoch(m.epoch)
		batches = append(batches, b...)
	}
	_, err := m.AppendAsFollower(batches)
	must(m, err)
}

func (m *model) retry() {
	written := m.written[1+m.random.Int64N(2)]
	if len(written) == 0 {
		return
	}
	again := written[len(written)-1-m.random.IntN(min(len(written), remembered))]
	a, err := m.appendOne(slices.Clone(again.batch), m.epoch)
	must(m, err)
	equal(m, "offset of a duplicate", a.BaseOffset, again.offset)
}

func (m *model) newEpoch() {
	m.epoch += 1 + m.random.Int32N(2)
	must(m, m.AssignEpoch(m.epoch))
}

func (m *model) sync() {
	must(m, m.Sync(m.end))
	if m.synced = m.end; m.random.IntN(2) == 0 {
		must(m, m.saveCheckpoint())
	}
}

func (m *model) between(from, to int64) int64 { return from + m.random.Int64N(to-from+1) }

func (m *model) commit() { m.SetHighWatermark(max(m.HighWatermark(), m.end-m.random.Int64N(5))) }

// shorten takes the real log's end, which may lie anywhere in a gap.
func (m *model) shorten() {
	m.end, m.synced = m.EndOffset(), m.EndOffset()
	for id, written := range m.written {
		m.written[id] = slices.DeleteFunc(written, func(w writtenBatch) bool { return w.offset >= m.end })
	}
}

// truncate stays above what has been compacted, like a follower.
func (m *model) truncate() {
	if m.random.IntN(6) == 0 {
		m.start = m.between(0, m.end+20)
		must(m, m.Reset(m.start))
		m.end, m.synced, m.want, m.written = m.start, m.start, nil, map[int64][]writtenBatch{}
		must(m, m.saveCheckpoint())
		return
	}
	offset := m.between(max(m.start, m.HighWatermark(), m.cleaned.Load()), m.end)
	if offset == m.end {
		return
	}
	must(m, m.TruncateTo(offset))
	for _, written := range m.written {
		for _, w := range written {
			if stays := w.offset+int64(w.batch.Count()) <= offset; stays != (w.offset < m.EndOffset()) {
				m.Fatalf("truncating to %d left the end at %d, with a batch at %d", offset, m.EndOffset(), w.offset)
			}
		}
	}
	m.shorten()
	m.start = min(m.start, m.end)
	must(m, m.saveCheckpoint())
}

func (m *model) deleteRecords() {
	offset := m.between(m.start, m.HighWatermark())
	_, err := m.DeleteRecords(offset)
	if config := m.Config(); config.Compact && !config.Delete {
		wantCode(m, err, kerr.PolicyViolation)
		return
	}
	must(m, err)
	m.start = offset
}

func (m *model) reconfigure() {
	pick := func(values ...int64) int64 { return values[m.random.IntN(len(values))] }
	m.configure(func(c *Config) {
		c.Compact, c.Delete, c.Preallocate = m.random.IntN(3) > 0, m.random.IntN(2) == 0, m.random.IntN(4) == 0
		c.SegmentBytes, c.SegmentMs = pick(1024, 1500, 4000), pick(300, never)
		c.IndexIntervalBytes, c.SegmentIndexBytes = pick(0, 150, 4096), pick(4, 48, 1<<20, 1<<20)
		c.RetentionBytes, c.RetentionMs = pick(-1, -1, 0, 3000), pick(-1, -1, 500)
		c.DeleteRetentionMs, c.FileDeleteDelayMs = pick(0, 500, never), pick(0, 200)
	})
}

func (m *model) maintain() {
	mark, config, now := m.HighWatermark(), m.Config(), m.clock.Load()
	must(m, m.Maintain())
	bySize := config.RetentionBytes >= 0
	for _, r := range m.want {
		byTime := config.RetentionMs >= 0 && now-r.time > config.RetentionMs
		if r.offset < m.StartOffset() && (r.offset >= mark || !config.Delete || !byTime && !bySize) {
			m.Fatalf("retention deleted %+v", r)
		}
	}
	m.start = max(m.start, m.StartOffset())
}

// compact checks that only what was superseded or deleted has gone, and that nothing superseded stays.
func (m *model) compact() {
	must(m, m.Compact(m.Context(), []int{1, 0}[m.random.IntN(2)]))
	got, cleaned := m.records(), m.cleaned.Load()
	m.want = slices.DeleteFunc(slices.Clone(m.want), func(r record) bool {
		superseded := slices.ContainsFunc(m.want, func(later record) bool {
			return later.key == r.key && later.offset > r.offset && later.offset < cleaned
		})
		return m.Config().Compact && (superseded || r.value == "" && r.offset < cleaned && !slices.Contains(got, r))
	})
	if cleaned > m.HighWatermark() {
		m.Fatalf("compacted up to %d, past the high watermark", cleaned)
	}
	must(m, m.saveCheckpoint())
}

func (m *model) cleanRestart() {
	m.restart()
	m.synced = m.end
}

func (m *model) kill() {
	m.reopenOn(m.disk.Kill())
	m.synced = m.end
}

func (m *model) powerCut() {
	m.reopenOn(m.disk.PowerCycle(crashfs.LoseAll))
	if m.EndOffset() < m.synced || m.EndOffset() > m.end {
		m.Fatalf("the log ends at %d, though %d was synced and %d written", m.EndOffset(), m.synced, m.end)
	}
	if m.EndOffset() == m.start { // It may have started over, without its producers.
		m.start, m.written = m.StartOffset(), map[int64][]writtenBatch{}
		must(m, m.Reset(m.start))
	}
	m.shorten()
}
