package server

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
)

// configEdit is one change of a key.
type configEdit = kmsg.IncrementalAlterConfigsRequestResourceConfig

// alterConfigs is the older call, which replaces all of a resource's configs.
func (s *session) alterConfigs(ctx context.Context, request *kmsg.AlterConfigsRequest) kmsg.Response {
	resources := make([]kmsg.IncrementalAlterConfigsRequestResource, len(request.Resources))
	for i, asked := range request.Resources {
		resources[i].ResourceType, resources[i].ResourceName = asked.ResourceType, asked.ResourceName
		for _, config := range asked.Configs {
			resources[i].Configs = append(resources[i].Configs, configEdit{Name: config.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: config.Value})
		}
	}
	response := kmsg.NewPtrAlterConfigsResponse()
	for _, answer := range s.alterResources(ctx, resources, true, request.ValidateOnly) {
		response.Resources = append(response.Resources, kmsg.AlterConfigsResponseResource(answer))
	}
	return response
}

func (s *session) incrementalAlterConfigs(ctx context.Context, request *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	return &kmsg.IncrementalAlterConfigsResponse{Resources: s.alterResources(ctx, request.Resources, false, request.ValidateOnly)}
}

func (s *session) alterResources(ctx context.Context, resources []kmsg.IncrementalAlterConfigsRequestResource, replace, dryRun bool) (answers []kmsg.IncrementalAlterConfigsResponseResource) {
	key := func(asked *kmsg.IncrementalAlterConfigsRequestResource) configResource {
		return configResource{asked.ResourceType, asked.ResourceName}
	}
	eachOnce(resources, key, func(asked *kmsg.IncrementalAlterConfigsRequestResource, duplicated bool) {
		answer := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		err := cluster.Refuse(kerr.InvalidRequest, "Each resource must appear at most once.")
		if !duplicated {
			err = s.alterResource(ctx, key(asked), asked.Configs, replace, dryRun)
		}
		answer.ErrorCode, answer.ErrorMessage = s.describe(err)
		answers = append(answers, answer)
	})
	return answers
}

func (s *session) alterResource(ctx context.Context, resource configResource, edits []configEdit, replace, dryRun bool) error {
	if resource.kind != kmsg.ConfigResourceTypeTopic {
		switch {
		case !s.grants.Allow(access.AlterConfigs, access.Cluster, ""):
			return kerr.ClusterAuthorizationFailed
		case resource.kind == kmsg.ConfigResourceTypeBroker:
			return cluster.Refuse(kerr.PolicyViolation, "Broker configs cannot change while the daemon runs; set the config on each topic instead")
		default:
			return errResourceType
		}
	}
	if _, err := s.existingTopic(access.AlterConfigs, resource.name); err != nil {
		return err
	}
	return s.Cluster.ConfigureTopic(ctx, resource.name, func(config map[string]string) error {
		if replace {
			clear(config)
		}
		edited := map[string]bool{}
		for _, edit := range edits {
			if edited[edit.Name] {
				return cluster.Refuse(kerr.InvalidRequest, "Error due to duplicate config keys")
			}
			edited[edit.Name] = true
			if err := s.applyEdit(config, edit); err != nil {
				return err
			}
		}
		return s.validateConfig(config)
	}, dryRun)
}

func (s *session) applyEdit(config map[string]string, edit configEdit) error {
	switch {
	case edit.Op == kmsg.IncrementalAlterConfigOpDelete:
		delete(config, edit.Name)
		return nil
	case edit.Value == nil:
		return cluster.Refuse(kerr.InvalidRequest, "Null value not supported for: %s", edit.Name)
	case edit.Op == kmsg.IncrementalAlterConfigOpSet:
		return setConfig(config, edit.Name, edit.Value)
	case edit.Op != kmsg.IncrementalAlterConfigOpAppend && edit.Op != kmsg.IncrementalAlterConfigOpSubtract:
		return cluster.Refuse(kerr.InvalidRequest, "Unknown operation %d on %s", edit.Op, edit.Name)
	}
	entries := s.Settings.DescribeTopic(config, 1)
	i := slices.IndexFunc(entries, func(entry cluster.ConfigEntry) bool { return entry.Name == edit.Name })
	if i < 0 || entries[i].Type != v1alpha1.ConfigList {
		return cluster.Refuse(kerr.InvalidConfig, "Can't %s to key %s because its type is not LIST.", edit.Op, edit.Name)
	}
	named := listItems(*edit.Value)
	items := slices.DeleteFunc(listItems(entries[i].Value), func(item string) bool { return slices.Contains(named, item) })
	if edit.Op == kmsg.IncrementalAlterConfigOpAppend {
		items = append(items, named...)
	}
	return setConfig(config, edit.Name, new(strings.Join(items, ",")))
}

func listItems(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func setConfig(config map[string]string, key string, text *string) error {
	if text == nil {
		return cluster.Refuse(kerr.InvalidConfig, "Null value not supported for topic configs: %s", key)
	}
	value, err := v1alpha1.ParseConfigValue(key, *text)
	if err != nil {
		return cluster.Refuse(kerr.InvalidConfig, "%v", err)
	}
	config[key] = value
	return nil
}

func (s *session) validateConfig(config map[string]string) error {
	if err := s.Settings.ValidateTopic(config); err != nil {
		return cluster.Refuse(kerr.InvalidConfig, "%v", err)
	}
	return nil
}
