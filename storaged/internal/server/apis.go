package server

import (
	"context"
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

//go:generate go run ./apitable ../../../docs/compatibility.md

// api is one Kafka API as this server honours it.
type api struct {
	min, max int16
	handle   func(*session, context.Context, *call) error
	// expansion is how many times its size a request holds while it is handled.
	expansion int
	// lists marks an answer that may be large whatever the request's size.
	lists bool
	// flexible is the first version with compact encodings and tagged fields.
	flexible int16
}

// apis is indexed by key. ApiVersions, the check on each request and
// docs/compatibility.md all come from it.
var apis [apiKeys]api

const apiKeys = kmsg.DescribeCluster + 1

func init() { // a literal would depend on itself through ApiVersions
	apis = [...]api{
		kmsg.Produce:                 {min: 3, max: 12, handle: (*session).produce},
		kmsg.Fetch:                   {min: 4, max: 12, handle: (*session).fetch, expansion: expansion / 2},
		kmsg.ListOffsets:             answers(1, 7, (*session).listOffsets),
		kmsg.Metadata:                listing(answers(0, 12, (*session).metadata)),
		kmsg.OffsetCommit:            answers(2, 9, (*session).offsetCommit),
		kmsg.OffsetFetch:             listing(answers(1, 9, (*session).offsetFetch)),
		kmsg.FindCoordinator:         answers(0, 4, (*session).findCoordinator),
		kmsg.JoinGroup:               opaque(answers(0, 9, (*session).joinGroup)),
		kmsg.Heartbeat:               answers(0, 4, (*session).heartbeat),
		kmsg.LeaveGroup:              answers(0, 5, (*session).leaveGroup),
		kmsg.SyncGroup:               opaque(answers(0, 5, (*session).syncGroup)),
		kmsg.DescribeGroups:          listing(answers(0, 6, (*session).describeGroups)),
		kmsg.ListGroups:              listing(answers(0, 5, (*session).listGroups)),
		kmsg.SASLHandshake:           answers(0, 1, (*session).saslHandshake),
		kmsg.ApiVersions:             answers(0, 4, (*session).apiVersions),
		kmsg.CreateTopics:            answers(2, 7, (*session).createTopics),
		kmsg.DeleteTopics:            answers(1, 6, (*session).deleteTopics),
		kmsg.DeleteRecords:           answers(0, 2, (*session).deleteRecords),
		kmsg.InitProducerID:          answers(0, 4, (*session).initProducerID),
		kmsg.OffsetForLeaderEpoch:    answers(2, 4, (*session).offsetForLeaderEpoch),
		kmsg.DescribeConfigs:         listing(answers(1, 4, (*session).describeConfigs)),
		kmsg.AlterConfigs:            answers(0, 2, (*session).alterConfigs),
		kmsg.DescribeLogDirs:         listing(answers(1, 4, (*session).describeLogDirs)),
		kmsg.SASLAuthenticate:        answers(0, 2, (*session).saslAuthenticate),
		kmsg.CreatePartitions:        answers(0, 3, (*session).createPartitions),
		kmsg.DeleteGroups:            answers(0, 2, (*session).deleteGroups),
		kmsg.IncrementalAlterConfigs: answers(0, 1, (*session).incrementalAlterConfigs),
		kmsg.OffsetDelete:            answers(0, 0, (*session).offsetDelete),
		kmsg.DescribeCluster:         answers(0, 2, (*session).describeCluster),
	}
	for key := range apis {
		if a := &apis[key]; a.handle != nil {
			a.flexible = firstFlexible(kmsg.RequestForKey(int16(key)))
		}
	}
}

func firstFlexible(request kmsg.Request) int16 {
	for !request.IsFlexible() && request.GetVersion() <= request.MaxVersion() {
		request.SetVersion(request.GetVersion() + 1)
	}
	return request.GetVersion()
}

// apiFor returns nil for an API that is not served.
func apiFor(key int16) *api {
	if key < 0 || int(key) >= len(apis) || apis[key].handle == nil {
		return nil
	}
	return &apis[key]
}

// APIName is the name that Kafka's documentation uses.
func APIName(key int16) string {
	switch kmsg.Key(key) {
	case kmsg.InitProducerID:
		return "InitProducerId"
	case kmsg.SASLHandshake:
		return "SaslHandshake"
	case kmsg.SASLAuthenticate:
		return "SaslAuthenticate"
	default:
		return kmsg.NameForKey(key)
	}
}

// answers makes an API of a function from a decoded request to its answer.
func answers[R kmsg.Request](minVersion, maxVersion int16, answer func(*session, context.Context, R) kmsg.Response) api {
	handle := func(s *session, ctx context.Context, c *call) error {
		request := kmsg.RequestForKey(c.key)
		if err := c.decode(request); err != nil {
			return err
		}
		response := answer(s, ctx, request.(R)) // the table pairs each key with its type
		response.SetVersion(c.version)
		return c.reply(response)
	}
	return api{min: minVersion, max: maxVersion, handle: handle, expansion: expansion}
}

func listing(a api) api {
	a.lists = true
	return a
}

// opaque marks a request that is mostly bytes which the server does not decode.
func opaque(a api) api {
	a.expansion = 1
	return a
}

func (c *call) decode(request kmsg.Request) error {
	request.SetVersion(c.version)
	if err := request.ReadFrom(c.body); err != nil {
		return c.malformed(err)
	}
	if len(c.body) > maxItems && countItems(reflect.ValueOf(request).Elem()) > maxItems {
		return fmt.Errorf("a %s request names more than %d items; ask for less at once", APIName(c.key), maxItems)
	}
	return nil
}

// APIVersions lists what ApiVersions advertises.
func APIVersions() []kmsg.ApiVersionsResponseApiKey {
	var served []kmsg.ApiVersionsResponseApiKey
	for key, a := range apis {
		if a.handle == nil {
			continue
		}
		// Like Kafka, advertise Produce from 0 and refuse it below 3: librdkafka
		// before 2.11.1 compresses only for a broker that lists version 0.
		if kmsg.Key(key) == kmsg.Produce {
			a.min = 0
		}
		served = append(served, kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MinVersion: a.min, MaxVersion: a.max})
	}
	return served
}

func (s *session) apiVersions(context.Context, *kmsg.ApiVersionsRequest) kmsg.Response {
	response := kmsg.NewPtrApiVersionsResponse()
	response.ApiKeys = APIVersions()
	return response
}
