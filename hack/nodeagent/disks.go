//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A filesystem says how to make and mount one type of volume.
type filesystem struct {
	minBytes     int64
	mkfs         []string
	mountOptions string
}

var filesystems = map[string]filesystem{
	"xfs":  {minBytes: 300 << 20, mkfs: []string{"mkfs.xfs", "-q"}, mountOptions: "loop"},
	"ext4": {minBytes: 8 << 20, mkfs: []string{"mkfs.ext4", "-q", "-m0"}, mountOptions: "loop,noinit_itable"},
}

// disks are sparse files mounted through loop devices, so each has a true size and can really fill.
// Every method can be repeated after a failure.
type disks struct{ dir string }

func (d disks) mountPoint(name string) string { return filepath.Join(d.dir, name) }
func (d disks) image(name string) string      { return d.mountPoint(name) + ".img" }

// create makes an empty disk, in place of any that has the name.
func (d disks) create(ctx context.Context, name string, kind filesystem, size int64) error {
	if err := d.remove(name); err != nil {
		return err
	}
	if err := os.MkdirAll(d.mountPoint(name), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(d.image(name), nil, 0o600); err != nil {
		return err
	}
	if err := os.Truncate(d.image(name), size); err != nil {
		return err
	}
	if _, err := command(ctx, kind.mkfs[0], append(kind.mkfs[1:], d.image(name))...); err != nil {
		return err
	}
	_, err := command(ctx, "mount", "-o", kind.mountOptions, d.image(name), d.mountPoint(name))
	return err
}

// grow enlarges a mounted XFS disk.
func (d disks) grow(ctx context.Context, name string, size int64) error {
	device, err := command(ctx, "findmnt", "--noheadings", "--first-only", "--output=SOURCE", d.mountPoint(name))
	if err != nil {
		return err
	}
	if err := os.Truncate(d.image(name), size); err != nil {
		return err
	}
	if _, err := command(ctx, "losetup", "--set-capacity", device); err != nil {
		return err
	}
	_, err = command(ctx, "xfs_growfs", d.mountPoint(name))
	return err
}

func (d disks) remove(name string) error {
	err := unix.Unmount(d.mountPoint(name), 0)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("unmount %s: %w", d.mountPoint(name), err)
	}
	return errors.Join(os.RemoveAll(d.mountPoint(name)), os.RemoveAll(d.image(name)))
}

func command(ctx context.Context, name string, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, name, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output)), nil
}
