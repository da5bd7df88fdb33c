package plugin

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cordwood-io/cordwood/internal/plugin"
	"github.com/cordwood-io/cordwood/internal/plugin/plugintest"
)

// asPlugin, in the environment, makes the test program act as the plugin.
const asPlugin = "CORDWOOD_TEST_AS_PLUGIN"

func TestMain(m *testing.M) {
	if os.Getenv(asPlugin) != "" {
		os.Exit(plugin.Main(os.Args))
	}
	os.Exit(m.Run())
}

// command returns the plugin with these arguments, split at spaces, aimed at the server's namespace shop.
func (s *apiServer) command(args string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		s.t.Fatal(err)
	}
	cmd := exec.CommandContext(s.t.Context(), self, append([]string{"--server=" + s.url, "-n=shop"}, strings.Split(args, " ")...)...)
	cmd.Env = append(os.Environ(), asPlugin+"=1", "KUBECONFIG="+os.DevNull)
	return cmd
}

func (s *apiServer) try(stdin, args string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := s.command(args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

func (s *apiServer) run(stdin, args string) string {
	s.t.Helper()
	stdout, stderr, err := s.try(stdin, args)
	if err != nil {
		s.t.Fatalf("%s: %v\n%s%s", args, err, stdout, stderr)
	}
	return stdout
}

func (s *apiServer) expect(args, want string) {
	s.t.Helper()
	if got := s.run("", args); got != want {
		s.t.Errorf("%s printed %q, want %q", args, got, want)
	}
}

func (s *apiServer) expectFailure(stdin, args, reason string) {
	s.t.Helper()
	if _, stderr, err := s.try(stdin, args); err == nil || !strings.Contains(stderr, reason) {
		s.t.Errorf("%s: got %v and %q, want a failure that says %q", args, err, stderr, reason)
	}
}

func report[T any](s *apiServer, args string) (value T) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.run("", args+" -o json")), &value); err != nil {
		s.t.Fatal(err)
	}
	return value
}

func TestMistakesAreExplained(t *testing.T) {
	t.Parallel()
	s := newAPIServer(t, plugintest.Healthy("orders", 2, 1), "")
	for args, reason := range map[string]string{
		"stats":                             "Did you mean this?\n\tstatus",
		"status order":                      `has no Topic "order"; it has orders`,
		"status orders -n other":            "namespace other has no Topics",
		"status orders -A":                  "use -n",
		"status -o yaml":                    "the only format is json",
		"produce":                           "missing TOPIC",
		"produce orders hello":              `unexpected argument "hello"`,
		"produce orders -z brotli":          `unknown --compression "brotli"`,
		"produce orders -H name":            "not NAME=VALUE",
		"consume orders --offset yesterday": "is not a position",
		"consume orders -f %z":              "unknown token",
		"consume orders -G g -p 0":          "[group partition]",
		"segments orders -p 2":              "its partitions are 0 to 1",
		"groups reset g --to end":           "--topic and --to are required",
		"groups --topic-cluster other":      "cluster other in namespace shop has no running daemon",
		"replace orders":                    `has no daemon "orders"`,
		"status \x1b[2J":                    `\x1b[2J`,
	} {
		s.expectFailure("", args, reason)
	}

	s.locked(func() { s.forbidPods = true })
	s.expectFailure("", "consume orders", "pods/portforward")
	if page := s.run("", "status orders"); !strings.Contains(page, "pods/portforward") || !strings.Contains(page, "cw-orders-0") {
		t.Errorf("without the right to forward ports, status shows:\n%s", page)
	}

	s.locked(func() { s.world.Topic.Status.TopicID = "" })
	s.expectFailure("x", "produce orders", "has no partitions yet")
}

func TestHelpAndCompletion(t *testing.T) {
	t.Parallel()
	s := newAPIServer(t, plugintest.Healthy("orders", 1, 2), "")
	for _, name := range []string{"status", "produce", "consume", "segments", "groups", "groups reset", "proxy", "replace"} {
		help := s.run("", name+" --help")
		if _, examples, _ := strings.Cut(help, "Examples:"); !strings.Contains(examples, "kubectl cordwood "+name) || strings.Contains(help, "--token") {
			t.Errorf("the help for %s has no example, or is crowded by kubectl's flags:\n%s", name, help)
		}
	}
	if options := s.run("", "options"); !strings.Contains(options, "--kubeconfig") || !strings.Contains(options, "--as ") {
		t.Errorf("options lists:\n%s", options)
	}
	for typed, want := range map[string]string{
		"seg": "segments\tList a Topic's segment files\n", "status ": "orders\n", "status orders ": "", "consume x": "",
		"replace cw": "cw-orders-0\ncw-orders-1\n", "status -n ": "shop\n", "produce orders -z z": "zstd\n", "proxy --topic-cluster ": "cordwood\n",
	} {
		cmd := s.command(typed)
		cmd.Args[0] = "/usr/local/bin/kubectl_complete-cordwood"
		if got, err := cmd.Output(); err != nil || string(got) != want+":4\n" {
			t.Errorf("%q completes to %q, %v, want %q", typed, got, err, want)
		}
	}
}

func TestReplaceDeletesOnlyWhenSafeAndConfirmed(t *testing.T) {
	t.Parallel()
	world := plugintest.Healthy("orders", 2, 2)
	world.Silence(0, errors.New("no route to host"))
	s := newAPIServer(t, world, "")
	expectDeleted := func(want ...string) {
		t.Helper()
		s.locked(func() {
			if !slices.Equal(s.deleted, want) {
				t.Fatalf("deleted %q, want %q", s.deleted, want)
			}
		})
	}
	s.expectFailure("", "replace cw-orders-1 --yes", "no route to host")
	s.expectFailure("", "replace cw-orders-1 --dry-run", "last good copy of 2 partitions")
	s.expectFailure("", "replace cw-orders-0", "not confirmed")
	s.expectFailure("yes\n", "replace cw-orders-0", "not confirmed")
	if plan := report[struct{ Claims []string }](s, "replace cw-orders-0 --dry-run"); !slices.Equal(plan.Claims, []string{"log0-cw-orders-0"}) {
		t.Errorf("the plan names %v", plan.Claims)
	}
	expectDeleted()

	s.expectFailure("cw-orders-0\n", "replace cw-orders-0 --timeout 1ms", "has not refilled within 1ms")
	expectDeleted("persistentvolumeclaims/log0-cw-orders-0", "pods/cw-orders-0 by force")
}
