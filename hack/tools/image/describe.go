package main

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// describe prints an image's settings and files, and leaves out what differs between builders:
// times, history and the division into layers.
func describe(out io.Writer, file string) error {
	image, err := tarball.ImageFromPath(file, nil)
	if err != nil {
		return err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return err
	}
	root := mutate.Extract(image)
	defer root.Close() //nolint:errcheck // only read
	files, err := listFiles(tar.NewReader(root))
	if err != nil {
		return fmt.Errorf("read %s: %w", file, err)
	}
	c := config.Config
	_, err = fmt.Fprintf(out, "platform %s/%s\nuser %s\nentrypoint %q\ncmd %q\nenv %q\nworkdir %q\n%s",
		config.OS, config.Architecture, c.User, c.Entrypoint, c.Cmd, c.Env, c.WorkingDir, strings.Join(files, ""))
	return err
}

func listFiles(archive *tar.Reader) ([]string, error) {
	var lines []string
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			slices.Sort(lines)
			return lines, nil
		}
		if err != nil {
			return nil, err
		}
		hash := sha256.New()
		if _, err := io.CopyN(hash, archive, header.Size); err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprintf("/%s %s %d:%d %x%s\n",
			header.Name, header.FileInfo().Mode(), header.Uid, header.Gid, hash.Sum(nil), header.Linkname))
	}
}
