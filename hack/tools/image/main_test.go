package main

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func rootWith(t *testing.T, program string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "program"), []byte(program), 0o600))
	return dir
}

func TestDescriptionFollowsContentAlone(t *testing.T) {
	described := func(imageName, entrypoint, program string) string {
		file := filepath.Join(t.TempDir(), "image.tar")
		must(t, run([]string{"archive", imageName, file, entrypoint, "amd64=" + rootWith(t, program)}))
		var out strings.Builder
		must(t, describe(&out, file))
		return out.String()
	}
	base := described("a:1", "/program", "one")
	if same := described("b:2", "/program", "one"); same != base {
		t.Errorf("the same content under another name:\n%s\nwant:\n%s", same, base)
	}
	if described("a:1", "/program", "two") == base || described("a:1", "/other", "one") == base {
		t.Errorf("another program or entry point has the same description:\n%s", base)
	}
}

func TestPushedImageServesBothArchitectures(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/cordwood:v1")
	must(t, err)
	dir := t.TempDir()
	must(t, run([]string{"layout", dir, "/program", "amd64=" + rootWith(t, "x86"), "arm64=" + rootWith(t, "arm")}))
	must(t, run([]string{"push", tag.String(), dir}))

	for _, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		must(t, err)
		must(t, validate.Image(image))
		config, err := image.ConfigFile()
		must(t, err)
		if config.Architecture != arch {
			t.Errorf("asked for %s and got %s", arch, config.Architecture)
		}
	}
}
