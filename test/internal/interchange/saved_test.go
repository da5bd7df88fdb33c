package interchange

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/test/internal/daemontest"
)

const testdata = "../../testdata"

func TestKafkasBatchesGiveKafkasFiles(t *testing.T) {
	t.Parallel()
	kafkaDir, _ := Saved(t, testdata)
	ourDir := t.TempDir()
	daemon := daemontest.Start(t, daemontest.Options{LogDirs: []string{ourDir}})
	b := Dial(t, daemon.Addr, false)
	for topic, configs := range Rolling {
		b.Create(topic, configs...)
		b.Send(topic, Stored(t, filepath.Join(kafkaDir, topic+"-0")))
	}
	daemon.Stop()
	for topic := range Rolling {
		ExpectIdentical(t, kafkaDir, ourDir, topic)
	}
}

func TestKafkasDirectoryIsServed(t *testing.T) {
	t.Parallel()
	for name, lost := range map[string][]string{
		"after a clean stop":     nil,
		"from its .log files on": {".kafka_cleanshutdown", "recovery-point-*", "[cot]*/*index", "[cot]*/*.snapshot", "[cot]*/leader-epoch-checkpoint"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			logDir, answers := Saved(t, testdata)
			for file := range Files(t, logDir, lost...) {
				must(t, os.Remove(filepath.Join(logDir, file)))
			}
			Adopt(t, logDir, answers)
		})
	}
}

// oldMessages returns a segment as Kafka wrote it before 0.11.
func oldMessages(magic int8) (log []byte) {
	for offset := range int64(3) {
		message := (&kmsg.MessageV0{Offset: offset, Value: []byte("from 2015")}).AppendTo(nil)
		if magic == 1 {
			message = (&kmsg.MessageV1{Offset: offset, Magic: 1, Timestamp: 1, Value: []byte("from 2016")}).AppendTo(nil)
		}
		binary.BigEndian.PutUint32(message[8:], uint32(len(message)-12))
		binary.BigEndian.PutUint32(message[12:], crc32.ChecksumIEEE(message[16:]))
		log = append(log, message...)
	}
	return log
}

func TestFormatsBeforeV2AreRefusedAndLeftUntouched(t *testing.T) {
	t.Parallel()
	for name, clean := range map[string]bool{"clean stop": true, "crash": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			logDir, answers := Saved(t, testdata)
			if !clean {
				must(t, os.Remove(filepath.Join(logDir, ".kafka_cleanshutdown")))
			}
			const first = "00000000000000000000.log"
			upgraded := Batches(t, 1, 1, AllCodecs[0])[0]
			binary.BigEndian.PutUint64(upgraded, 3)
			for topic, log := range map[string][]byte{"v0": oldMessages(0), "v1": oldMessages(1), "upgraded": append(oldMessages(1), upgraded...)} {
				must(t, os.Mkdir(filepath.Join(logDir, topic+"-0"), 0o755))
				must(t, os.WriteFile(filepath.Join(logDir, topic+"-0", first), log, 0o644))
			}
			// Here only the oldest segment is old, and it lies below the recovery point.
			must(t, os.WriteFile(filepath.Join(logDir, "by-size-0", first), oldMessages(1), 0o644))

			refused := []string{"v0-0/*", "v1-0/*", "upgraded-0/*", "by-size-0/*"}
			before := Files(t, logDir, refused...)
			daemon := daemontest.Start(t, daemontest.Options{LogDirs: []string{logDir}})
			for _, pattern := range refused {
				ExpectRefused(t, daemon, pattern[:len(pattern)-len("-0/*")], "v2")
			}
			Dial(t, daemon.Addr, false).ExpectServed(map[string]Served{"orders": answers.Served["orders"]})
			daemon.Stop()
			expectSameFiles(t, "the refused partitions", before, Files(t, logDir, refused...))
		})
	}
}
