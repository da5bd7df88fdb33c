package standalone

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/test/internal/daemontest"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

var saveFormat = flag.String("save-format", "", "first write testdata/formats/NAME, for a release that changes what is stored")

// The saved commit must never expire.
var formatArgs = []string{"--config=offsets.topic.num.partitions=1", "--config=offsets.retention.minutes=100000000"}

func writeFormat(t *testing.T, dir string, values []string) {
	if err := os.Mkdir(dir, 0o750); err != nil {
		t.Fatalf("a released format is never written again: %v", err)
	}
	d := daemontest.Start(t, daemontest.Options{LogDirs: []string{dir}, Args: formatArgs})
	must(admin(t, d).CreateTopic(bounded(t), 1, 1, map[string]*string{"segment.bytes": new("8192"), "retention.ms": new("-1")}, "kept"))
	p := kafkatest.Partition{Bootstrap: d.Addr, Topic: "kept"}
	p.Produce(t, values, kgo.ProducerBatchMaxBytes(1024))
	p.Commit(t, "readers", 42)
	d.Stop()
	if err := os.RemoveAll(filepath.Join(dir, ".cordwood_reserve")); err != nil {
		t.Fatal(err)
	}
}

func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	const formats = "testdata/formats"
	values := kafkatest.Values("record", 500)
	if *saveFormat != "" {
		writeFormat(t, filepath.Join(formats, *saveFormat), values)
	}
	for _, format := range must(os.ReadDir(formats)) {
		t.Run(format.Name(), func(t *testing.T) {
			dir := t.TempDir()
			if err := os.CopyFS(dir, os.DirFS(filepath.Join(formats, format.Name()))); err != nil {
				t.Fatal(err)
			}
			d := daemontest.Start(t, daemontest.Options{LogDirs: []string{dir}, Args: formatArgs})
			p := kafkatest.Partition{Bootstrap: d.Addr, Topic: "kept"}
			p.Produce(t, []string{"appended"})
			p.Expect(t, append(values, "appended"))
			if offset := p.Committed(t, "readers"); offset != 42 {
				t.Errorf("the committed offset is %d", offset)
			}
			for _, config := range must(admin(t, d).DescribeTopicConfigs(bounded(t), "kept"))[0].Configs {
				if config.Key == "segment.bytes" && config.MaybeValue() != "8192" {
					t.Errorf("segment.bytes is %s", config.MaybeValue())
				}
			}
			d.Stop()
			nodetest.Run(t, "", daemontest.Binary(t), "verify", dir)
		})
	}
}
