package proxy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// localizer replaces one broker's address.
type localizer func(id int32, host *string, port *int32) error

// addressesSince gives the first version at which each answer can carry a broker's address. Produce and Fetch
// have theirs in a tagged field, which any version with tags can hold.
var addressesSince = map[kmsg.Key]int16{
	kmsg.Metadata:        0,
	kmsg.FindCoordinator: 0,
	kmsg.DescribeCluster: 0,
	kmsg.Produce:         9,
	kmsg.Fetch:           12,
}

// rewrite returns the frame to send to the client in place of the broker's.
func rewrite(frame []byte, req request, localize localizer) ([]byte, error) {
	r := kbin.Reader{Src: frame[sizeBytes:]}
	if id := r.Int32(); !r.Ok() || id != req.correlationID {
		return nil, fmt.Errorf("correlation id is %d, not %d", id, req.correlationID)
	}
	since, carries := addressesSince[req.key]
	carries = carries && req.version >= since
	if !carries && req.key != kmsg.ApiVersions {
		return frame, nil
	}
	answer := req.key.Response()
	answer.SetVersion(req.version)
	switch {
	case carries && req.version > answer.MaxVersion():
		return nil, errors.New("this plugin is too old to read it; upgrade kubectl-cordwood")
	case carries && answer.IsFlexible():
		kmsg.SkipTags(&r)
	case !carries:
		// ApiVersions never has tags in its header, and refuses a version in the layout of version 0.
		if peek := r; peek.Int16() != 0 || req.version > answer.MaxVersion() {
			return frame, nil
		}
	}
	header := slices.Clone(frame[:len(frame)-len(r.Src)])
	if err := answer.ReadFrom(r.Src); err != nil {
		return nil, err
	}
	if err := edit(answer, localize); err != nil {
		return nil, err
	}
	frame = answer.AppendTo(header)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-sizeBytes))
	return frame, nil
}

func edit(answer kmsg.Response, localize localizer) error {
	var errs []error
	visit := func(id int32, host *string, port *int32) { errs = append(errs, localize(id, host, port)) }
	switch a := answer.(type) {
	case *kmsg.MetadataResponse:
		for i, b := range a.Brokers {
			visit(b.NodeID, &a.Brokers[i].Host, &a.Brokers[i].Port)
		}
	case *kmsg.DescribeClusterResponse:
		for i, b := range a.Brokers {
			visit(b.NodeID, &a.Brokers[i].Host, &a.Brokers[i].Port)
		}
	case *kmsg.ProduceResponse:
		for i, b := range a.Brokers {
			visit(b.NodeID, &a.Brokers[i].Host, &a.Brokers[i].Port)
		}
	case *kmsg.FetchResponse:
		for i, b := range a.Brokers {
			visit(b.NodeID, &a.Brokers[i].Host, &a.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		visit(a.NodeID, &a.Host, &a.Port)
		for i, c := range a.Coordinators {
			visit(c.NodeID, &a.Coordinators[i].Host, &a.Coordinators[i].Port)
		}
	case *kmsg.ApiVersionsResponse:
		// A newer daemon must not lead clients to versions whose addresses this plugin cannot find.
		for i, api := range a.ApiKeys {
			if _, carries := addressesSince[kmsg.Key(api.ApiKey)]; carries {
				a.ApiKeys[i].MaxVersion = min(api.MaxVersion, kmsg.ResponseForKey(api.ApiKey).MaxVersion())
			}
		}
	}
	return errors.Join(errs...)
}
