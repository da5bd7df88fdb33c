// Package manual runs the commands that a page under docs/ prints, so that the page cannot drift from
// what works.
package manual

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// Follow runs the named steps of a page in one shell, and returns what they print. A step is the
// code block after a comment such as <!-- step: copy -->. env holds the NAME=value settings that the
// page asks its reader to make.
func Follow(t testing.TB, page string, env []string, steps ...string) string {
	t.Helper()
	text, err := os.ReadFile(nodetest.RepoPath(t, "docs/"+page))
	if err != nil {
		t.Fatal(err)
	}
	var script string
	for _, step := range steps {
		block := regexp.MustCompile("(?s)<!-- step: " + regexp.QuoteMeta(step) + " -->\n```sh\n(.*?)```").FindSubmatch(text)
		if block == nil {
			t.Fatalf("docs/%s has no step %q", page, step)
		}
		script += string(block[1])
	}
	shell := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
	shell.Dir, shell.Env = t.TempDir(), append(os.Environ(), env...)
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("docs/%s, steps %q: %v\n%s", page, steps, err, output)
	}
	return string(output)
}
