package storaged

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/magiconair/properties"

	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster/standalone"
)

// settings reads --properties, then --config and --log-dirs over it.
func (f *serveFlags) settings(logger *slog.Logger) (*cluster.Settings, error) {
	settings, err := defaultSettings()
	if err != nil {
		return nil, err
	}
	values, err := readProperties(f.properties)
	if err != nil {
		return nil, err
	}
	flagged := map[string]string{}
	for _, config := range f.configs {
		key, value, found := strings.Cut(config, "=")
		if !found {
			return nil, fmt.Errorf("--config %q is not KEY=VALUE", config)
		}
		flagged[strings.TrimSpace(key)] = value
	}
	maps.Copy(values, flagged)

	if settings.LogDirs = f.logDirs; len(f.logDirs) == 0 {
		for dir := range strings.SplitSeq(cmp.Or(values["log.dirs"], values["log.dir"]), ",") {
			if dir = strings.TrimSpace(dir); dir != "" {
				settings.LogDirs = append(settings.LogDirs, dir)
			}
		}
	}
	if len(settings.LogDirs) == 0 {
		return nil, errors.New("say where the data lives, with --log-dirs or with log.dirs in --properties")
	}
	delete(values, "log.dirs")
	delete(values, "log.dir")

	unknown, err := settings.Apply(values)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(unknown, func(key string) bool { _, given := flagged[key]; return given }); i >= 0 {
		return nil, fmt.Errorf("--config %s: %w", unknown[i], cluster.ErrUnknownSetting)
	}
	if len(unknown) > 0 {
		logger.Warn("ignoring keys that mean nothing to this daemon", "file", f.properties, "keys", strings.Join(unknown, " "))
	}
	return settings, nil
}

func readProperties(file string) (map[string]string, error) {
	if file == "" {
		return map[string]string{}, nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("--properties: %w", err)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("--properties %s is UTF-16 or not text: save it as UTF-8", file)
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The loader would end a continued line at CRLF, and so drop the rest of log.dirs.
	data = bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))
	parsed, err := loader.LoadBytes(data)
	if err != nil {
		return nil, fmt.Errorf("--properties %s: %w", file, err)
	}
	return parsed.Map(), nil
}

func readManifests(files []string, stdin io.Reader, logger *slog.Logger) ([]standalone.Manifest, error) {
	var all []standalone.Manifest
	for _, file := range files {
		input := stdin
		if file == "-" {
			file = "standard input"
		} else {
			data, err := os.ReadFile(file)
			if err != nil {
				return nil, fmt.Errorf("read manifests: %w", err)
			}
			input = bytes.NewReader(data)
		}
		manifests, err := standalone.ReadManifests(file, input, logger)
		if err != nil {
			return nil, err
		}
		all = append(all, manifests...)
	}
	return all, nil
}
