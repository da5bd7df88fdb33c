package storaged

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/server"
)

// sample returns a request of an API about topic t and group g, or nil for an API that has none here.
func sample(key kmsg.Key, version int16) kmsg.Request {
	const topic = kmsg.ConfigResourceTypeTopic
	request := map[kmsg.Key]kmsg.Request{
		kmsg.Produce: produceRequest("t", 0, batchOf(nil, "x")),
		kmsg.Fetch:   fetchRequest("t", 0, 0),
		kmsg.ListOffsets: &kmsg.ListOffsetsRequest{Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -1}}},
		}},
		kmsg.Metadata: &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}},
		kmsg.OffsetCommit: &kmsg.OffsetCommitRequest{Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{}}},
		}},
		kmsg.OffsetFetch: &kmsg.OffsetFetchRequest{
			Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}},
			Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g", MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", Partitions: []int32{0}}}}},
		},
		kmsg.FindCoordinator: &kmsg.FindCoordinatorRequest{CoordinatorKey: "g", CoordinatorKeys: []string{"g"}},
		kmsg.JoinGroup: &kmsg.JoinGroupRequest{
			Group: "g", MemberID: "stranger", SessionTimeoutMillis: 10_000, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
		},
		kmsg.Heartbeat:      &kmsg.HeartbeatRequest{Group: "g"},
		kmsg.LeaveGroup:     &kmsg.LeaveGroupRequest{Group: "g", Members: []kmsg.LeaveGroupRequestMember{{MemberID: "m"}}},
		kmsg.SyncGroup:      &kmsg.SyncGroupRequest{Group: "g"},
		kmsg.DescribeGroups: &kmsg.DescribeGroupsRequest{Groups: []string{"g"}},
		kmsg.ListGroups:     &kmsg.ListGroupsRequest{},
		kmsg.SASLHandshake:  &kmsg.SASLHandshakeRequest{Mechanism: "SCRAM-SHA-256"},
		kmsg.ApiVersions:    &kmsg.ApiVersionsRequest{ClientSoftwareName: "test", ClientSoftwareVersion: "1"},
		kmsg.CreateTopics:   &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t2", NumPartitions: 1, ReplicationFactor: 1}}},
		kmsg.DeleteTopics:   &kmsg.DeleteTopicsRequest{TopicNames: []string{"t2"}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("t2")}}},
		kmsg.DeleteRecords: &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{}}},
		}},
		kmsg.InitProducerID: &kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1},
		kmsg.OffsetForLeaderEpoch: &kmsg.OffsetForLeaderEpochRequest{Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}},
		}},
		kmsg.DescribeConfigs: &kmsg.DescribeConfigsRequest{IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: topic, ResourceName: "t"}}},
		kmsg.AlterConfigs: &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{
			{ResourceType: topic, ResourceName: "t", Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "segment.bytes", Value: new("4096")}}},
		}},
		kmsg.DescribeLogDirs:  &kmsg.DescribeLogDirsRequest{},
		kmsg.SASLAuthenticate: &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("n,,n=app,r=nonce")},
		kmsg.CreatePartitions: &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 2}}},
		kmsg.DeleteGroups:     &kmsg.DeleteGroupsRequest{Groups: []string{"g"}},
		kmsg.IncrementalAlterConfigs: &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			{ResourceType: topic, ResourceName: "t", Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("1d")}}},
		}},
		kmsg.OffsetDelete: &kmsg.OffsetDeleteRequest{Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}},
		}},
		kmsg.DescribeCluster: &kmsg.DescribeClusterRequest{EndpointType: 1},
	}[key]
	if request != nil {
		request.SetVersion(version)
	}
	return request
}

// samples yields a request for each version that is served.
func samples(t testing.TB) (requests []kmsg.Request) {
	const oldestProduce = 3 // those below are advertised and refused, as by Kafka
	for _, api := range server.APIVersions() {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			request := sample(kmsg.Key(api.ApiKey), version)
			if request == nil {
				t.Fatalf("%s is served and has no sample", kmsg.NameForKey(api.ApiKey))
			}
			if kmsg.Key(api.ApiKey) != kmsg.Produce || version >= oldestProduce {
				requests = append(requests, request)
			}
		}
	}
	return requests
}

// errorsIn returns the error codes at any depth of an answer.
func errorsIn(response kmsg.Response) (found []error) {
	var walk func(v reflect.Value)
	walk = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Struct:
			if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 {
				found = append(found, kerr.ErrorForCode(int16(code.Int())))
			}
			for i := range v.NumField() {
				walk(v.Field(i))
			}
		case reflect.Slice:
			for i := range v.Len() {
				walk(v.Index(i))
			}
		}
	}
	walk(reflect.ValueOf(response).Elem())
	return found
}

// startWithSamples returns a daemon on which topic t and group g exist.
func startWithSamples(t testing.TB, config map[string]string) *testDaemon {
	d := startDaemon(t, config)
	d.createTopic("t", 1)
	c := dial(t, d.addr)
	c.ask(sample(kmsg.FindCoordinator, 4))
	for deadline := time.Now().Add(patience); ; {
		failures := errorsIn(c.ask(sample(kmsg.OffsetCommit, 8)))
		if len(failures) == 0 {
			return d
		}
		if !kerr.IsRetriable(failures[0]) || time.Now().After(deadline) {
			t.Fatalf("commit an offset: %v", failures)
		}
	}
}

func TestEveryAdvertisedVersionIsAnswered(t *testing.T) {
	c := dial(t, startWithSamples(t, nil).addr)
	for _, request := range samples(t) {
		failures := errorsIn(c.ask(request))
		if slices.Contains(failures, error(kerr.UnsupportedVersion)) || slices.Contains(failures, error(kerr.UnknownServerError)) {
			t.Errorf("%s v%d: %v", kmsg.NameForKey(request.Key()), request.GetVersion(), failures)
		}
	}
}

func TestWhatIsNotAdvertisedIsRefused(t *testing.T) {
	d := startDaemon(t, nil)
	for _, request := range []kmsg.Request{sample(kmsg.Produce, 2), sample(kmsg.Fetch, 13), &kmsg.EndTxnRequest{}, &kmsg.ConsumerGroupHeartbeatRequest{}} {
		c := dial(t, d.addr)
		c.send(request)
		c.wantClosed(kmsg.NameForKey(request.Key()))
	}
	c := dial(t, d.addr)
	c.send(sample(kmsg.ApiVersions, 99))
	got := c.receive(sample(kmsg.ApiVersions, 0)).(*kmsg.ApiVersionsResponse)
	if got.ErrorCode != kerr.UnsupportedVersion.Code || len(got.ApiKeys) != 1 || got.ApiKeys[0].MaxVersion != 4 {
		t.Errorf("a client from the future got %+v", got)
	}
}

// FuzzRequest sends one frame and hangs up. The daemon must answer in whole
// frames or close, and must go on serving others.
func FuzzRequest(f *testing.F) {
	for _, request := range samples(f) {
		f.Add(frameOf(request)[4:])
	}
	d := startWithSamples(f, nil)
	bystander, ping := dial(f, d.addr), frameOf(sample(kmsg.Metadata, 12))
	// A Unix socket leaves no port waiting after each of millions of connections.
	path := must(os.MkdirTemp("", "fuzz")) + "/s"
	f.Cleanup(func() { _ = os.RemoveAll(path[:len(path)-2]) })
	socket := must(net.Listen("unix", path))
	go d.server.Serve(socket, server.Endpoint{}) //nolint:errcheck // a failure shows in the dial below

	f.Fuzz(func(t *testing.T, request []byte) {
		if !quick(request) {
			return
		}
		conn := must(net.Dial("unix", path)).(*net.UnixConn)
		defer conn.Close() //nolint:errcheck // nothing is left to send
		// The daemon may close first, on the size alone.
		_, _ = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...))
		_ = conn.CloseWrite()
		answer, err := (&client{Conn: conn}).readFrame()
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("neither a whole answer nor a close: %v", err)
		}
		if len(answer) >= 4 && [4]byte(answer) != [4]byte(request[4:]) {
			t.Fatalf("the answer %x is for another request", answer)
		}
		must(bystander.Write(ping))
		must(bystander.readFrame())
		d.removeFuzzedTopics()
	})
}

// quick is false for a sound request that asks the daemon to wait, or to make
// thousands of directories.
func quick(frame []byte) bool {
	const headerBytes, many = 10, 20
	if len(frame) < headerBytes {
		return true
	}
	request := kmsg.RequestForKey(int16(binary.BigEndian.Uint16(frame)))
	if request == nil {
		return true
	}
	request.SetVersion(int16(binary.BigEndian.Uint16(frame[2:])))
	start := headerBytes + max(int(int16(binary.BigEndian.Uint16(frame[8:]))), 0)
	if request.IsFlexible() {
		if start < len(frame) && frame[start] != 0 {
			return kmsg.Key(request.Key()) == kmsg.Metadata // one API is enough to try tags in the header
		}
		start++
	}
	if start > len(frame) || request.ReadFrom(frame[start:]) != nil {
		return true
	}
	switch r := request.(type) {
	case *kmsg.FetchRequest:
		return r.MaxWaitMillis < many
	case *kmsg.JoinGroupRequest:
		return r.RebalanceTimeoutMillis < many && (r.Version > 0 || r.MemberID != "")
	case *kmsg.CreateTopicsRequest:
		return !slices.ContainsFunc(r.Topics, func(t kmsg.CreateTopicsRequestTopic) bool { return t.NumPartitions > many && t.NumPartitions <= 10_000 })
	case *kmsg.CreatePartitionsRequest:
		return !slices.ContainsFunc(r.Topics, func(t kmsg.CreatePartitionsRequestTopic) bool { return t.Count > many && t.Count <= 10_000 })
	}
	return true
}

// removeFuzzedTopics leaves topic t and the offsets, so that the disk does not fill.
func (d *testDaemon) removeFuzzedTopics() {
	source := d.server.Cluster
	for _, topic := range source.View().Topics {
		if topic.Name != "t" && topic.Name != "__consumer_offsets" {
			must(0, source.DeleteTopic(context.Background(), topic.Name))
		}
	}
	if source.View().Topic("t") == nil {
		d.createTopic("t", 1)
	}
}
