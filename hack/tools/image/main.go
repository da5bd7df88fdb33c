// Image builds, publishes and compares container images without a container engine.
//
//	image archive NAME FILE ENTRYPOINT ARCH=DIR      an archive for docker load, kind load or ctr import
//	image layout DIR ENTRYPOINT ARCH=DIR...          an OCI layout of one image for several architectures
//	image push NAME DIR                              send such a layout to NAME's registry
//	image describe FILE                              all that decides how an archive's image runs
//
// Each ARCH=DIR is a whole root file system. The same input gives the same digest.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 5 && args[0] == "archive":
		return writeArchive(args[1], args[2], args[3], args[4])
	case len(args) >= 4 && args[0] == "layout":
		return writeLayout(args[1], args[2], args[3:])
	case len(args) == 3 && args[0] == "push":
		return push(args[1], args[2])
	case len(args) == 2 && args[0] == "describe":
		return describe(os.Stdout, args[1])
	}
	return errors.New("unknown command or wrong arguments; see go doc")
}

func writeArchive(imageName, file, entrypoint, root string) error {
	tag, err := name.NewTag(imageName)
	if err != nil {
		return err
	}
	image, _, err := build(entrypoint, root)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(file, tag, image)
}

func writeLayout(dir, entrypoint string, roots []string) error {
	var index v1.ImageIndex = empty.Index
	for _, root := range roots {
		image, platform, err := build(entrypoint, root)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	_, err := layout.Write(dir, index)
	return err
}

// push logs in as docker login left it.
func push(imageName, dir string) error {
	tag, err := name.NewTag(imageName)
	if err != nil {
		return err
	}
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return err
	}
	return remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}
