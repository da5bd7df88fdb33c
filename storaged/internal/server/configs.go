package server

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
)

var configSources = [...]kmsg.ConfigSource{
	cluster.FromDefault: kmsg.ConfigSourceDefaultConfig,
	cluster.FromDaemon:  kmsg.ConfigSourceStaticBrokerConfig,
	cluster.FromTopic:   kmsg.ConfigSourceDynamicTopicConfig,
}

type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (s *session) describeConfigs(_ context.Context, request *kmsg.DescribeConfigsRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeConfigsResponse()
	key := func(asked *kmsg.DescribeConfigsRequestResource) configResource {
		return configResource{asked.ResourceType, asked.ResourceName}
	}
	eachOnce(request.Resources, key, func(asked *kmsg.DescribeConfigsRequestResource, _ bool) {
		answer := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		entries, err := s.configsOf(key(asked))
		answer.ErrorCode, answer.ErrorMessage = s.describe(err)
		for _, entry := range entries {
			if len(asked.ConfigNames) == 0 || slices.Contains(asked.ConfigNames, entry.Name) {
				answer.Configs = append(answer.Configs, describeConfig(request, asked.ResourceType, entry))
			}
		}
		response.Resources = append(response.Resources, answer)
	})
	return response
}

func (s *session) configsOf(resource configResource) ([]cluster.ConfigEntry, error) {
	if resource.kind == kmsg.ConfigResourceTypeTopic {
		topic, err := s.existingTopic(access.DescribeConfigs, resource.name)
		if err != nil {
			if invalid := v1alpha1.ValidateTopicName(resource.name); invalid != nil {
				err = cluster.Refuse(kerr.InvalidTopicException, "%v", invalid)
			}
			return nil, err
		}
		return s.Settings.DescribeTopic(topic.Config, topic.Replicas), nil
	}
	self := strconv.Itoa(int(s.Cluster.View().Self))
	switch {
	case !s.grants.Allow(access.DescribeConfigs, access.Cluster, ""):
		return nil, kerr.ClusterAuthorizationFailed
	case resource.kind != kmsg.ConfigResourceTypeBroker:
		return nil, errResourceType
	case resource.name == "":
		return nil, nil // the defaults set at run time, of which there are none
	case resource.name != self:
		return nil, cluster.Refuse(kerr.InvalidRequest, "Unexpected broker id, expected %s or empty string, but received %s", self, resource.name)
	}
	return s.Settings.Describe(), nil
}

var errResourceType = cluster.Refuse(kerr.InvalidRequest, "Cordwood has configs for topics and brokers only")

func describeConfig(request *kmsg.DescribeConfigsRequest, kind kmsg.ConfigResourceType, entry cluster.ConfigEntry) kmsg.DescribeConfigsResponseResourceConfig {
	answer := kmsg.DescribeConfigsResponseResourceConfig{
		Name: entry.Name, Value: &entry.Value, Source: configSources[entry.Origin],
		ReadOnly: kind == kmsg.ConfigResourceTypeBroker, ConfigType: kmsg.ConfigType(entry.Type),
	}
	if request.IncludeDocumentation && entry.Doc != "" {
		answer.Documentation = &entry.Doc
	}
	if !request.IncludeSynonyms {
		return answer
	}
	for _, level := range append([]cluster.ConfigEntry{entry}, entry.Overridden...) {
		name := entry.Name
		if key, isTopicKey := v1alpha1.LookupConfigKey(name); isTopicKey && level.Origin != cluster.FromTopic {
			name = key.BrokerKey
		}
		if name != "" {
			answer.ConfigSynonyms = append(answer.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: name, Value: &level.Value, Source: configSources[level.Origin],
			})
		}
	}
	return answer
}
