package standalone

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
)

const (
	// catalogFile is a plain file, which Kafka ignores, at the top of every log directory.
	catalogFile    = "cordwood-topics.json"
	catalogVersion = 1
)

// catalog holds what Kafka keeps in its controller. A catalog that is in use
// never changes; edits are made to a copy.
type catalog struct {
	Version int `json:"version"`
	// Revision picks the newest of the log directories' copies.
	Revision int64 `json:"revision"`
	// Directories are the log directories that were in use when this was written.
	Directories []kafkaid.ID     `json:"directories"`
	Topics      map[string]entry `json:"topics"`
}

type entry struct {
	ID         kafkaid.ID        `json:"id"`
	Partitions int32             `json:"partitions"`
	Config     map[string]string `json:"config,omitempty"`
	// Declared is what the topic's manifest said when it was last applied.
	Declared *declaration `json:"declared,omitempty"`
	// Elsewhere lists the partitions that are on a disk which is not here. They
	// stay offline: an empty twin would hand out their offsets a second time.
	Elsewhere []int32 `json:"elsewhere,omitempty"`
	// Deleting lets a start-up finish a deletion that a crash cut short.
	Deleting bool `json:"deleting,omitempty"`
}

type declaration struct {
	Partitions int32             `json:"partitions"`
	Config     map[string]string `json:"config,omitempty"`
}

func (d *declaration) is(partitions int32, config map[string]string) bool {
	return d != nil && d.Partitions == partitions && maps.Equal(d.Config, config)
}

// with returns a copy in which the topic has this entry, or none if it is nil.
func (c *catalog) with(name string, e *entry) *catalog {
	next := *c
	next.Topics = maps.Clone(c.Topics)
	if e == nil {
		delete(next.Topics, name)
	} else {
		next.Topics[name] = *e
	}
	return &next
}

var errNewerCatalog = errors.New("a newer release wrote it: run that release")

func parseCatalog(data []byte) (*catalog, error) {
	c := new(catalog)
	err := json.Unmarshal(data, c)
	switch {
	case c.Version > catalogVersion:
		return nil, fmt.Errorf("version %d: %w", c.Version, errNewerCatalog)
	case err != nil:
		return nil, err
	case c.Version != catalogVersion || c.Topics == nil:
		return nil, errors.New("it has no version or no topics")
	}
	for name, e := range c.Topics {
		if err := v1alpha1.ValidateTopicName(name); err != nil {
			return nil, err
		}
		if e.ID.IsZero() || e.Partitions < 1 || e.Partitions > maxAdoptedPartitions {
			return nil, fmt.Errorf("topic %s has no id or an impossible number of partitions", name)
		}
	}
	return c, nil
}

// maxAdoptedPartitions keeps a stray directory such as backup-20240131 from
// becoming a topic of twenty million partitions.
const maxAdoptedPartitions = 10 * cluster.MaxPartitions

// loadCatalog returns the newest readable copy. A damaged one is kept aside,
// and with none left the topics are adopted, which deletes nothing.
func loadCatalog(dirs *logdirs.Set, logger *slog.Logger) (*catalog, error) {
	newest := &catalog{Version: catalogVersion, Topics: map[string]entry{}}
	for _, dir := range usable(dirs) {
		path := filepath.Join(dir.Path, catalogFile)
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("read the list of topics: %w", err)
		}
		switch c, err := parseCatalog(data); {
		case errors.Is(err, errNewerCatalog):
			return nil, fmt.Errorf("%s: %w", path, err)
		case err != nil:
			logger.Error("the list of topics is damaged; check each topic's config", "file", path, "keptAs", path+".damaged", "error", err)
			if err := dirs.ReplaceFile(dir.Path, catalogFile+".damaged", data); err != nil {
				return nil, err
			}
		case c.Revision > newest.Revision:
			newest = c
		}
	}
	return newest, nil
}

// save gives the catalog its next revision and writes it to every usable
// directory. One durable copy is enough, since the newest wins.
func (c *catalog) save(dirs *logdirs.Set, logger *slog.Logger) error {
	targets := usable(dirs)
	c.Revision, c.Directories = c.Revision+1, nil
	for _, dir := range targets {
		c.Directories = append(c.Directories, dir.ID)
	}
	data, err := json.MarshalIndent(c, "", " ")
	if err != nil {
		return err
	}
	err, saved := errors.New("no log directory is usable"), false
	for _, dir := range targets {
		if err = dirs.ReplaceFile(dir.Path, catalogFile, append(data, '\n')); err != nil {
			logger.Error("cannot write the list of topics", "dir", dir.Path, "error", err)
		}
		saved = saved || err == nil
	}
	if !saved {
		return fmt.Errorf("write the list of topics: %w", err)
	}
	return nil
}

func usable(dirs *logdirs.Set) []logdirs.Dir {
	var found []logdirs.Dir
	for _, dir := range dirs.Dirs() {
		if dir.State == logdirs.Online || dir.State == logdirs.Full {
			found = append(found, dir)
		}
	}
	return found
}
