package partlog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

const (
	// DamagedSuffix ends the name of a file that holds damaged bytes from a segment. The log reports
	// the damage for as long as the file is there.
	DamagedSuffix = ".damaged"
	// cutSuffix ends the name of a file whose bytes the log does not miss: a torn tail, or damage that
	// has been fetched again. Retention removes it with its segment.
	cutSuffix = ".cut"

	damageNameFormat = segment.LogSuffix + ".%d.%d-%d" + DamagedSuffix
	// repairBackoff is how long a repair that failed is left alone.
	repairBackoff = 30_000
)

// Damage is a stretch of the log that was found unreadable. The records around it are served.
type Damage struct {
	// Path and Position say where it was found. The segment has been rewritten without it since.
	Path     string
	Position int64
	// The offsets from FirstOffset to before NextOffset are lost.
	FirstOffset, NextOffset int64
	// KeptIn is the file with the damaged bytes. It is empty while there is no room for one.
	KeptIn string

	base int64
}

func (d Damage) String() string {
	lost, kept := "no offset is missing", "there is no room to copy the bytes aside"
	if d.NextOffset > d.FirstOffset {
		lost = fmt.Sprintf("offsets %d to %d cannot be read", d.FirstOffset, d.NextOffset-1)
	}
	if d.KeptIn != "" {
		kept = "the bytes are kept in " + d.KeptIn + "; unless another replica refills this one, remove that file to accept the loss"
	}
	return fmt.Sprintf("%s is damaged at position %d: %s; %s", d.Path, d.Position, lost, kept)
}

func (d Damage) name() string {
	return segment.Name(d.base, fmt.Sprintf(damageNameFormat, d.Position, d.FirstOffset, d.NextOffset))
}

func (l *Log) parseDamageName(name string) (d Damage, ok bool) {
	base, suffix, ok := segment.ParseName(name)
	if !ok || !strings.HasSuffix(suffix, DamagedSuffix) {
		return d, false
	}
	d = Damage{Path: l.dir.File(base, segment.LogSuffix), KeptIn: l.path(name), base: base}
	_, err := fmt.Sscanf(suffix, damageNameFormat, &d.Position, &d.FirstOffset, &d.NextOffset)
	return d, err == nil && d.name() == name
}

func cutName(base, position int64) string {
	return segment.Name(base, fmt.Sprintf("%s.%d%s", segment.LogSuffix, position, cutSuffix))
}

// Damage lists what is lost, by offset. An entry goes when the log is truncated to before it, when
// the log start passes it, or when a person removes its file. The result must not be changed.
func (l *Log) Damage() []Damage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.damage
}

// editDamage gives edit a copy of the list.
func (l *Log) editDamage(edit func([]Damage) []Damage) {
	l.mu.Lock()
	before := l.damage
	l.damage = edit(slices.Clone(before))
	slices.SortStableFunc(l.damage, func(a, b Damage) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	changed := !slices.Equal(before, l.damage)
	l.mu.Unlock()
	if changed {
		l.opts.OnChange()
	}
}

func (l *Log) forgetDamage(over func(Damage) bool) {
	l.editDamage(func(all []Damage) []Damage { return slices.DeleteFunc(all, over) })
}

func (l *Log) forgetPassedDamage() {
	start := l.start.Load()
	l.forgetDamage(func(d Damage) bool { return d.FirstOffset < start && d.NextOffset <= start })
}

// reviewDamage forgets what retention has passed and what a person has accepted.
func (l *Log) reviewDamage() error {
	for _, d := range l.Damage() {
		if d.KeptIn == "" {
			continue
		}
		if _, err := l.dir.FS.Stat(d.KeptIn); errors.Is(err, os.ErrNotExist) {
			l.forgetDamage(func(other Damage) bool { return other == d })
		} else if err != nil {
			return err
		}
	}
	l.forgetPassedDamage()
	return nil
}

// retireDamage is for damage that a truncation to offset has removed. It needs reshaping.
func (l *Log) retireDamage(offset int64) error {
	for _, d := range l.Damage() {
		if d.FirstOffset < offset {
			continue
		}
		if name := cutName(d.base, d.Position); d.KeptIn != "" {
			if err := l.dir.FS.Rename(d.KeptIn, l.path(name)); err != nil && !errors.Is(err, os.ErrNotExist) {
				return err
			}
			l.cutFiles = append(l.cutFiles, name)
		}
		l.forgetDamage(func(other Damage) bool { return other == d })
		if err := l.syncDir(); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) suspect(s *segment.Segment, cutShort bool) {
	s.Suspect(cutShort)
	l.suspects.Store(true)
}

// unexamined reports whether a loaded segment may have damage that has not been reported.
func (l *Log) unexamined(s *segment.Segment) bool {
	return s.Suspected() && !slices.ContainsFunc(l.Damage(), func(d Damage) bool { return d.base == s.Base() })
}

// repair rewrites the segments that have shown damage, without it and with new indexes.
func (l *Log) repair() (err error) {
	if !l.suspects.Load() || !l.rewriting.TryLock() {
		return nil
	}
	defer l.rewriting.Unlock()
	if l.now() < l.repairAt {
		return nil
	}
	l.suspects.Store(false)
	for _, s := range l.list() {
		if s.Loaded() && s.Suspected() && s.Acquire() {
			err = errors.Join(err, l.repairSegment(s))
			s.Release()
		}
	}
	if err != nil {
		l.suspects.Store(true)
		l.repairAt = l.now() + repairBackoff
	}
	return l.storageError("repair", err)
}

func (l *Log) repairSegment(s *segment.Segment) error {
	rollErr := l.rollIf(func(active *segment.Segment) bool { return active == s })
	if rollErr == nil {
		rollErr = l.Sync(never)
	}
	segments := l.list()
	i := floor(segments, s.Base())
	if segments[i] != s {
		return nil
	}
	if i == len(segments)-1 { // It cannot be rewritten, but the damage must be known.
		l.writing.Lock()
		defer l.writing.Unlock()
		return errors.Join(rollErr, l.examine(s, l.end.Load()))
	}
	next := segments[i+1].Base()
	if err := errors.Join(rollErr, l.examine(s, next)); err != nil {
		return err
	}
	if err := l.saveInventoryNow(); err != nil { // The rewrite may leave a gap.
		return err
	}
	err := l.rewrite(segments[i:i+1], func(fresh *segment.Segment) ([]segment.Aborted, error) {
		return markedIn(l.abortedList(), s.Base(), next), s.CopyTo(fresh)
	})
	if errors.Is(err, errSuperseded) {
		return nil
	}
	return err
}

// examine reports the holes of a segment that should reach the offset next, and copies them aside.
func (l *Log) examine(s *segment.Segment, next int64) error {
	holes, err := s.Survey()
	for _, h := range holes {
		d := Damage{Path: s.Path(), Position: h.Position, FirstOffset: h.FirstOffset, NextOffset: h.NextOffset, base: s.Base()}
		if h.Last {
			d.NextOffset = next
		}
		name := d.name()
		copyErr := l.copyAside(s, h.Position, h.End, name)
		if copyErr == nil {
			d.KeptIn = l.path(name)
		}
		if copyErr == nil && h.Last {
			l.noteGap(d.FirstOffset, next)
		}
		err = errors.Join(err, copyErr)
		l.report(d, h.Cause)
	}
	return err
}

func (l *Log) report(d Damage, cause error) {
	l.opts.Logger.Error("log is damaged", "partition", l.opts.ID, "error", d.String(), "cause", cause)
	l.editDamage(func(all []Damage) []Damage {
		return append(slices.DeleteFunc(all, func(other Damage) bool { return other.name() == d.name() }), d)
	})
}

// copyAside durably gives a range of a segment a file of its own.
func (l *Log) copyAside(s *segment.Segment, from, to int64, name string) error {
	path := l.path(name)
	f, err := l.dir.FS.OpenFile(path+vfs.TempSuffix, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = s.SendTo(io.NewOffsetWriter(f, 0), from, to-from); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, vfs.RemoveIfExists(l.dir.FS, path+vfs.TempSuffix))
	}
	return inOrder(func() error { return l.dir.FS.Rename(path+vfs.TempSuffix, path) }, l.syncDir)
}

// Scrub checks about maxBytes more of the data that was on disk when the log was opened, and returns
// how much that was: 0 once all is checked. Damage that it finds is left for Maintain to report.
func (l *Log) Scrub(maxBytes int64) (read int64, err error) {
	l.cutting.RLock()
	defer l.cutting.RUnlock()
	err = l.visit(l.scrubbed.Load(), never, func(s *segment.Segment) (bool, error) {
		l.scrubbed.Store(s.Base())
		if s.Suspected() {
			return true, nil
		}
		var err error
		read, err = s.Scrub(maxBytes)
		return read == 0, err
	})
	if segment.IsCorrupt(err) || errors.Is(err, errUnexamined) {
		return max(maxBytes, 1), nil
	}
	return read, err
}
