package logdirs

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// Freeing a full disk takes a little room first: deleting records and lowering retention both write a
// small file. So each directory keeps a reserve, and gives it up step by step for such files alone.
const (
	maxReserve  = 1 << 20
	reserveStep = 32 << 10
)

// reserveSize is also the free space below which a volume counts as full.
func reserveSize(usage vfs.Usage) int64 { return min(maxReserve, usage.TotalBytes/64) }

// nearlyFull says that deleted segments should not wait for file.delete.delay.ms.
func nearlyFull(usage vfs.Usage) bool { return usage.UsableBytes < usage.TotalBytes/10 }

// measure refreshes the sizes, and with them the state. cause is a write that lately found no room.
func (d *directory) measure(cause error) error {
	usage, err := d.fs.Usage(d.path)
	if err != nil {
		return err
	}
	d.set.mu.Lock()
	d.usage = usage
	d.set.mu.Unlock()
	if cause == nil && usage.UsableBytes < reserveSize(usage) {
		cause = syscall.ENOSPC
	}
	if cause == nil {
		d.setState(Online, nil)
	} else {
		d.setState(Full, fmt.Errorf("log directory %s is full; grow the volume, lower retention or delete records: %w", d.path, cause))
	}
	return nil
}

// ReplaceFile durably writes a small file at the top of the log directory at path, which must be one
// that Dirs lists. Unlike vfs.ReplaceFile it works on a full disk, while the reserve lasts.
func (s *Set) ReplaceFile(path, name string, data []byte) error {
	for _, d := range s.dirs {
		if d.path != path {
			continue
		}
		if err := d.problem(); err != nil {
			return err
		}
		d.saveMu.Lock()
		defer d.saveMu.Unlock()
		return d.check(d.replaceFile(name, data))
	}
	return fmt.Errorf("%s is not in log.dirs", path)
}

// replaceFile needs saveMu.
func (d *directory) replaceFile(name string, data []byte) error {
	for {
		err := vfs.ReplaceFile(d.fs, d.join(name), data)
		if !vfs.IsFull(err) {
			return err
		}
		if freed, spendErr := d.spendReserve(int64(len(data)) + reserveStep); !freed {
			return errors.Join(err, spendErr)
		}
	}
}

func (d *directory) spendReserve(bytes int64) (freed bool, err error) {
	d.reserveFull = false
	f, err := d.fs.OpenFile(d.join(reserveFile), os.O_RDWR)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	size, err := f.Size()
	if err == nil && size > 0 {
		// Some file systems hand out freed blocks only once the change is on disk.
		err = errors.Join(f.Truncate(max(size-bytes, 0)), f.Sync())
	}
	return err == nil && size > 0, errors.Join(err, f.Close())
}

// fillReserve grows the reserve to its size, if the volume can spare that.
func (d *directory) fillReserve(usage vfs.Usage) error {
	d.saveMu.Lock()
	defer d.saveMu.Unlock()
	want := reserveSize(usage)
	if d.reserveFull || usage.UsableBytes < 3*want {
		return nil
	}
	f, err := d.fs.OpenFile(d.join(reserveFile), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	size, err := f.Size()
	for zeros := make([]byte, reserveStep); err == nil && size < want; size += reserveStep {
		_, err = f.WriteAt(zeros[:min(reserveStep, want-size)], size)
	}
	if err == nil {
		// A power cut must not hand the room to the logs.
		err = errors.Join(f.Sync(), d.fs.SyncDir(d.path))
	}
	d.reserveFull = err == nil
	return errors.Join(err, f.Close())
}
