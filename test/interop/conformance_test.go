//go:build interop

package interop

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/daemontest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

const differencesHeading = "## Differences from Kafka"

// A script is one run of the requests against one broker. Run n uses each API's nth version, or its last.
type script struct {
	*peer
	*transcript
	run    int16
	served map[kmsg.Key]kmsg.ApiVersionsResponseApiKey
}

func (s *script) play() {
	s.clusterRequests()
	s.topicRequests()
	s.configRequests()
	s.produceRequests()
	s.readRequests()
	s.offsetRequests()
	s.groupRequests()
	s.staticMemberRequests()
}

func (s *script) version(key kmsg.Key) int16 {
	return min(s.served[key].MinVersion+s.run, s.served[key].MaxVersion)
}

// name keeps the topics and groups of each run apart.
func (s *script) name(base string) string { return fmt.Sprintf("script%d-%s", s.run, base) }

func (s *script) foreign(name string) bool { return !strings.HasPrefix(name, s.name("")) }

// as returns the script on a connection of its own.
func (s *script) as(clientID string) *script {
	other := *s
	other.peer = &peer{t: s.t, addr: s.addr, clientID: clientID}
	return &other
}

// begin sends a request in this run's version. Its result waits for the answer and records it.
func (s *script) begin(name string, request kmsg.Request) func() kmsg.Response {
	request.SetVersion(s.version(kmsg.Key(request.Key())))
	receive := s.send(request)
	return func() kmsg.Response { return s.note(name, request, receive()) }
}

func (s *script) note(name string, request kmsg.Request, response kmsg.Response) kmsg.Response {
	s.record(step{kmsg.Key(request.Key()), request.GetVersion(), name}, response)
	return response
}

func (s *script) ask(name string, request kmsg.Request) kmsg.Response {
	return s.begin(name, request)()
}

// askIn sends a request in the same version in every run.
func (s *script) askIn(version int16, name string, request kmsg.Request) {
	request.SetVersion(version)
	s.note(name, request, s.send(request)())
}

// quietly asks, in this run's version, without recording.
func (s *script) quietly(request kmsg.Request) kmsg.Response {
	request.SetVersion(s.version(kmsg.Key(request.Key())))
	return s.send(request)()
}

// settle repeats a request until its answer shows a change: Kafka applies some after it has acknowledged them.
func settle[R kmsg.Response](s *script, request kmsg.Request, done func(R) bool) {
	s.t.Helper()
	await.Until(s.t, "a change on "+s.addr, func() error {
		if response := s.quietly(request).(R); !done(response) {
			return fmt.Errorf("the answer is still %+v", response)
		}
		return nil
	})
}

// An entry is one field in one row of the page's table: | API | Cases | Fields | Difference |.
type entry struct {
	apis, cases []string
	field       *regexp.Regexp
}

func (e entry) covers(d difference) bool {
	is := func(allowed []string, value string) bool {
		return allowed[0] == "any" || slices.ContainsFunc(allowed, func(a string) bool { return strings.EqualFold(a, value) })
	}
	return is(e.apis, d.api.Name()) && is(e.cases, d.name) && e.field.MatchString(d.field())
}

// documentedDifferences reads the table. A * in a field stands for any text without a space.
func documentedDifferences(t *testing.T) []entry {
	page, err := os.ReadFile(nodetest.RepoPath(t, "docs/compatibility.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), differencesHeading)
	section, _, _ = strings.Cut(section, "\n## ")
	var entries []entry
	for line := range strings.Lines(section) {
		cells := strings.Split(line, " | ")
		if len(cells) != 4 || !strings.HasPrefix(cells[2], "`") {
			continue
		}
		for field := range strings.SplitSeq(cells[2], ", ") {
			pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Trim(field, "`")), `\*`, `\S*`)
			entries = append(entries, entry{
				strings.Split(strings.TrimPrefix(cells[0], "| "), ", "), strings.Split(cells[1], "; "), regexp.MustCompile("^" + pattern + "$"),
			})
		}
	}
	return entries
}

func servedAPIs(t *testing.T, addr string) (served map[kmsg.Key]kmsg.ApiVersionsResponseApiKey, runs int16) {
	served = map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{}
	response := (&peer{t: t, addr: addr}).send(kmsg.NewPtrApiVersionsRequest())().(*kmsg.ApiVersionsResponse)
	for _, api := range response.ApiKeys {
		if kmsg.Key(api.ApiKey) == kmsg.Produce {
			api.MinVersion = 3 // both brokers list 0 to 2 and refuse them, which the script checks too
		}
		served[kmsg.Key(api.ApiKey)], runs = api, max(runs, api.MaxVersion-api.MinVersion+1)
	}
	return served, runs
}

// One script of requests goes to Kafka and to Cordwood, in every version of every API that Cordwood serves.
// The differences between the answers must be exactly those that docs/compatibility.md lists.
func TestSameAnswersAsKafka(t *testing.T) {
	t.Parallel()
	kafka := sharedKafka(t)
	daemon := daemontest.Start(t, daemontest.Options{Args: []string{
		"--config", "node.id=1", "--config", "group.initial.rebalance.delay.ms=0", "--config", "offsets.topic.num.partitions=4",
		"--config", "auto.create.topics.enable=false",
	}})
	served, runs := servedAPIs(t, daemon.Addr)

	transcripts := make([][2]*transcript, runs)
	var playing sync.WaitGroup
	for run := range runs {
		for i, addr := range []string{kafka.Addr, daemon.Addr} {
			transcripts[run][i] = &transcript{aliases: map[string]string{}}
			playing.Go(func() {
				t.Run(fmt.Sprintf("%s/%d", []string{"kafka", "cordwood"}[i], run), func(t *testing.T) {
					(&script{&peer{t: t, addr: addr, clientID: "script"}, transcripts[run][i], run, served}).play()
				})
			})
		}
	}
	if playing.Wait(); t.Failed() {
		return
	}

	var differences []difference
	var steps []step
	for _, pair := range transcripts {
		found, err := compareTranscripts(pair[0], pair[1])
		if err != nil {
			t.Fatal(err)
		}
		differences, steps = append(differences, found...), append(steps, pair[1].steps...)
	}
	t.Logf("compared the answers to %d requests", len(steps))
	for key, api := range served {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			if !slices.ContainsFunc(steps, func(s step) bool { return s.api == key && s.version == version }) {
				t.Errorf("%s v%d is served, and the script never sends it", key.Name(), version)
			}
		}
	}
	checkAgainstPage(t, differences, documentedDifferences(t))
}

func checkAgainstPage(t *testing.T, differences []difference, entries []entry) {
	reported := map[string]bool{}
	for _, d := range differences {
		kind := fmt.Sprint(d.api, d.name, d.field())
		if !reported[kind] && !slices.ContainsFunc(entries, func(e entry) bool { return e.covers(d) }) {
			reported[kind] = true
			t.Errorf("not in docs/compatibility.md: %v", d)
		}
	}
	for _, e := range entries {
		narrowed := make([]entry, 0, len(e.apis)+len(e.cases))
		for _, api := range e.apis {
			narrowed = append(narrowed, entry{[]string{api}, e.cases, e.field})
		}
		for _, name := range e.cases {
			narrowed = append(narrowed, entry{e.apis, []string{name}, e.field})
		}
		for _, n := range narrowed {
			if !slices.ContainsFunc(differences, n.covers) {
				t.Errorf("docs/compatibility.md lists a difference that is gone: %s, %q, %s", n.apis, n.cases, n.field)
			}
		}
	}
}
