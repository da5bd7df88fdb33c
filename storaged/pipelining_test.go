package storaged

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
)

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	d := startDaemon(t, nil)
	d.createTopic("t", 1)
	var requests []kmsg.Request
	for i := range 600 {
		produce := produceRequest("t", 0, batchOf(nil, "x"))
		produce.Acks = int16(i%3 - 1)
		if requests = append(requests, produce); i%290 == 289 {
			requests = append(requests, fetchRequest("t", 0, 0))
		}
	}
	c, offset := dial(t, d.addr), int64(0)
	c.send(requests...)
	for _, request := range requests {
		produce, isProduce := request.(*kmsg.ProduceRequest)
		if !isProduce {
			if got := fetched(c.receive(request))[0]; got.ErrorCode != 0 || len(got.RecordBatches) == 0 {
				t.Fatalf("a Fetch after %d records: %+v", offset, got)
			}
			continue
		}
		if produce.Acks != 0 {
			if got := produced(c.receive(request)); got.ErrorCode != 0 || got.BaseOffset != offset {
				t.Fatalf("got %+v, want offset %d", got, offset)
			}
		}
		offset++
	}
}

// Small requests are staged and share writes, and large ones are not. Neither may overtake the other.
func TestPipelinedBatchesOfAnySizeKeepTheirOrder(t *testing.T) {
	const partitions = 3
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d := startDaemon(t, nil)
			d.createTopic("t", partitions)
			random := rand.New(rand.NewPCG(seed, 0))
			var stored [partitions][][]byte
			var requests []kmsg.Request
			var offsets [][]int64 // of each request's batches; -1 for a corrupt one
			for range 100 {
				request, want := produceRequest("t", 0, nil), []int64(nil)
				request.Acks, request.Topics[0].Partitions = []int16{-1, -1, -1, 1}[random.IntN(4)], nil
				for _, partition := range random.Perm(partitions)[:1+random.IntN(partitions)] {
					offset, size := int64(len(stored[partition])), []int{1, 1000, 9000, 15_000, 40_000}[random.IntN(5)]
					records := batchOf(&batch.Producer{ID: 1, BaseSequence: int32(offset)}, strings.Repeat(fmt.Sprint(random.IntN(10)), size))
					if random.IntN(10) == 0 {
						records[len(records)-2]++
						offset = -1
					} else {
						stored[partition] = append(stored[partition], records)
					}
					want = append(want, offset)
					request.Topics[0].Partitions = append(request.Topics[0].Partitions,
						kmsg.ProduceRequestTopicPartition{Partition: int32(partition), Records: records})
				}
				requests, offsets = append(requests, request), append(offsets, want)
			}

			c := dial(t, d.addr)
			c.send(requests...)
			for i, request := range requests {
				for j, got := range c.receive(request).(*kmsg.ProduceResponse).Topics[0].Partitions {
					if want := offsets[i][j]; got.BaseOffset != want || (got.ErrorCode == kerr.CorruptMessage.Code) != (want < 0) {
						t.Fatalf("batch %d of request %d: got %+v, want offset %d", j, i, got, want)
					}
				}
			}
			for partition, batches := range stored {
				for offset, sent := range batches {
					request := fetchRequest("t", int64(offset), int32(partition))
					request.MaxBytes = 1
					if got := fetched(c.ask(request))[0].RecordBatches; !bytes.Equal(got[afterEpoch:], sent[afterEpoch:]) {
						t.Fatalf("offset %d of partition %d is not the batch that was sent", offset, partition)
					}
				}
			}
		})
	}
}

func TestARequestBeforeAMalformedOneIsStoredAndAnswered(t *testing.T) {
	d := startDaemon(t, nil)
	d.createTopic("t", 1)
	c, request := dial(t, d.addr), produceRequest("t", 0, batchOf(nil, "value"))
	cut := frameOf(request)
	cut[3]--
	must(c.Write(append(frameOf(request), cut[:len(cut)-1]...)))
	if got := produced(c.receive(request)); got.ErrorCode != 0 {
		t.Errorf("the first request: %+v", got)
	}
	c.wantClosed("the second ends early")
	if got := fetched(dial(t, d.addr).ask(fetchRequest("t", 0, 0)))[0]; got.HighWatermark != 1 {
		t.Errorf("%d records were stored, want 1", got.HighWatermark)
	}
}
