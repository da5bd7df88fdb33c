package inspect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// batchView is a batch's header as the commands show it.
type batchView struct {
	Position      int64  `json:"position"`
	Size          int    `json:"size"`
	BaseOffset    int64  `json:"baseOffset"`
	LastOffset    int64  `json:"lastOffset"`
	Count         int32  `json:"count"`
	Codec         string `json:"codec"`
	LeaderEpoch   int32  `json:"leaderEpoch"`
	MaxTimestamp  int64  `json:"maxTimestamp"`
	LogAppendTime bool   `json:"logAppendTime"`
	ProducerID    int64  `json:"producerId,string"` // ours pass 2^53, which many JSON readers round
	ProducerEpoch int16  `json:"producerEpoch"`
	BaseSequence  int32  `json:"baseSequence"`
	Transactional bool   `json:"transactional"`
	Control       bool   `json:"control"`
	DeleteHorizon *int64 `json:"deleteHorizon,omitempty"`
	CRC           uint32 `json:"crc"`
}

func viewBatch(b batch.Batch, position int64) batchView {
	v := batchView{
		Position: position, Size: b.Size(), BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset(), Count: b.Count(),
		Codec: b.Codec().String(), LeaderEpoch: b.LeaderEpoch(), MaxTimestamp: b.MaxTimestamp(), LogAppendTime: b.IsLogAppendTime(),
		ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(), BaseSequence: b.BaseSequence(),
		Transactional: b.IsTransactional(), Control: b.IsControl(), CRC: b.CRC(),
	}
	if horizon, ok := b.DeleteHorizon(); ok {
		v.DeleteHorizon = &horizon
	}
	return v
}

func (v batchView) String() string {
	parts := []string{
		fmt.Sprintf("batch at %d: offsets %s", v.Position, span(v.BaseOffset, v.LastOffset)),
		count(v.Count, "record"), count(v.Size, "byte"), fmt.Sprintf("leader epoch %d", v.LeaderEpoch),
	}
	if v.Codec != batch.None.String() {
		parts = append(parts, v.Codec)
	}
	if v.ProducerID != batch.NoProducerID {
		parts = append(parts, fmt.Sprintf("producer %d epoch %d sequence %d", v.ProducerID, v.ProducerEpoch, v.BaseSequence))
	}
	if v.Transactional {
		parts = append(parts, "transactional")
	}
	if v.LogAppendTime {
		parts = append(parts, "LogAppendTime")
	}
	if v.DeleteHorizon != nil {
		parts = append(parts, "delete horizon "+formatTime(*v.DeleteHorizon))
	}
	return strings.Join(parts, ", ")
}

// data is a key or a value. In JSON it is null, a string, or {"base64": ...} if it is not UTF-8.
type data []byte

func (d data) MarshalJSON() ([]byte, error) {
	switch {
	case d == nil:
		return []byte("null"), nil
	case utf8.Valid(d):
		return json.Marshal(string(d))
	}
	return json.Marshal(map[string][]byte{"base64": d})
}

func (d data) String() string {
	if d == nil {
		return "null"
	}
	return strconv.Quote(string(d))
}

type headerView struct {
	Key   data `json:"key"`
	Value data `json:"value"`
}

type recordView struct {
	Offset    int64        `json:"offset"`
	Timestamp int64        `json:"timestamp"`
	Key       data         `json:"key"`
	Value     data         `json:"value"`
	Headers   []headerView `json:"headers,omitempty"`
	// Marker is set in a control batch, and Decoded in the offsets topic.
	Marker  string               `json:"marker,omitempty"`
	Decoded *offsetrecord.Record `json:"decoded,omitempty"`
}

// viewRecord copies r. What cannot be decoded as a marker or an offset is shown as plain bytes.
func viewRecord(b batch.Batch, r batch.Record, offsetsTopic bool) recordView {
	v := recordView{Offset: r.Offset, Timestamp: r.Timestamp, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
	for h := range r.Headers() {
		v.Headers = append(v.Headers, headerView{bytes.Clone(h.Key), bytes.Clone(h.Value)})
	}
	if b.IsControl() {
		if marker, err := r.Marker(); err == nil {
			v.Marker = marker.Type.String()
		}
	} else if offsetsTopic {
		if decoded, err := offsetrecord.Decode(r.Key, r.Value); err == nil {
			v.Decoded = &decoded
		}
	}
	return v
}

func (v recordView) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "offset %d  %s  ", v.Offset, formatTime(v.Timestamp))
	switch {
	case v.Marker != "":
		text.WriteString(v.Marker + " marker")
	case v.Decoded != nil:
		text.WriteString(v.Decoded.String())
	default:
		fmt.Fprintf(&text, "key %s  value %s", v.Key, v.Value)
	}
	for _, h := range v.Headers {
		fmt.Fprintf(&text, "  header %s=%s", h.Key, h.Value)
	}
	return text.String()
}

func isOffsetsPartition(dir string) bool {
	id, ok := partitionOf(dir)
	return ok && id.Topic == "__consumer_offsets"
}

type offsetEntryView struct {
	Offset   int64 `json:"offset"`
	Position int64 `json:"position"`
}

func (v offsetEntryView) String() string {
	return fmt.Sprintf("offset %d -> position %d", v.Offset, v.Position)
}

type timeEntryView struct {
	Timestamp int64 `json:"timestamp"`
	Offset    int64 `json:"offset"`
}

func (v timeEntryView) String() string {
	return fmt.Sprintf("time %s -> offset %d", formatTime(v.Timestamp), v.Offset)
}

// finding is something worth telling about a place in a file.
type finding struct {
	File     string `json:"file"`
	Position int64  `json:"position"`
	Message  string `json:"message"`
}

func (f finding) String() string {
	return fmt.Sprintf("%s at position %d: %s", f.File, f.Position, f.Message)
}
