package controllers

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// kafkaNames decides which Topic has a Kafka name.
type kafkaNames struct {
	api kube
	mu  sync.Mutex
	// granted covers the time until the cache shows a Topic's Daemons.
	granted map[client.ObjectKey]types.UID
}

func newKafkaNames(api kube) *kafkaNames {
	return &kafkaNames{api: api, granted: map[client.ObjectKey]types.UID{}}
}

// holder returns the Topic that has this one's Kafka name. Age alone would not do: it counts in whole seconds, and
// starts anew with a restore. So the Topic that serves the name comes first, then one that has volumes.
func (n *kafkaNames) holder(ctx context.Context, topic *v1alpha1.Topic) (*v1alpha1.Topic, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var rivals v1alpha1.TopicList
	if err := n.api.lookUp(ctx, &rivals, topic.Namespace, byKafkaName, kafkaNameKey(topic)); err != nil {
		return nil, err
	}
	best, bestStanding := topic, -1
	for i := range rivals.Items {
		rival := &rivals.Items[i]
		standing, err := n.standing(ctx, rival)
		if err != nil {
			return nil, err
		}
		if cmp.Or(cmp.Compare(bestStanding, standing), byAge(rival, best)) < 0 {
			best, bestStanding = rival, standing
		}
	}
	if best.UID == topic.UID {
		n.granted[client.ObjectKeyFromObject(topic)] = topic.UID
	}
	return best, nil
}

func (n *kafkaNames) standing(ctx context.Context, topic *v1alpha1.Topic) (int, error) {
	label := v1alpha1.TopicLabelValue(topic.Name)
	var daemons v1alpha1.DaemonList
	if err := n.api.lookUp(ctx, &daemons, topic.Namespace, byTopic, label); err != nil || len(daemons.Items) > 0 {
		return 3, err
	}
	if n.granted[client.ObjectKeyFromObject(topic)] == topic.UID {
		return 2, nil
	}
	var claims corev1.PersistentVolumeClaimList
	err := n.api.lookUp(ctx, &claims, topic.Namespace, byTopic, label)
	return min(1, len(claims.Items)), err
}

func (n *kafkaNames) forget(topic client.ObjectKey) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.granted, topic)
}

// byAge puts the older object first.
func byAge[P client.Object](a, b P) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}

// promiseLife is how long a broker id is kept for a Daemon that the cache does not show with it.
const promiseLife = passTimeout + time.Minute

// brokerIDs gives each Daemon the lowest id that its cluster does not use.
type brokerIDs struct {
	api kube
	now func() time.Time
	mu  sync.Mutex
	// promised holds the ids that were given out and are not yet in the cache.
	promised map[client.ObjectKey]promise
}

type promise struct {
	cluster string
	id      int32
	made    time.Time
}

func newBrokerIDs(api kube, now func() time.Time) *brokerIDs {
	return &brokerIDs{api: api, now: now, promised: map[client.ObjectKey]promise{}}
}

// assign returns a Daemon's id. One that exists keeps its own, unless a restore has brought it beside an older one
// with the same.
func (b *brokerIDs) assign(ctx context.Context, cluster string, key client.ObjectKey, current *v1alpha1.Daemon) (int32, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var daemons v1alpha1.DaemonList
	if current != nil && current.Spec.BrokerID >= 0 {
		if err := b.api.lookUp(ctx, &daemons, key.Namespace, byBrokerID, brokerKey(cluster, current.Spec.BrokerID)); err != nil {
			return 0, err
		}
		if !slices.ContainsFunc(daemons.Items, func(other v1alpha1.Daemon) bool { return other.Name != key.Name && byAge(&other, current) < 0 }) {
			delete(b.promised, key)
			return current.Spec.BrokerID, nil
		}
	}
	maps.DeleteFunc(b.promised, func(_ client.ObjectKey, p promise) bool { return b.now().Sub(p.made) > promiseLife })
	if err := b.api.lookUp(ctx, &daemons, key.Namespace, byCluster, cluster); err != nil {
		return 0, err
	}
	taken := map[int32]bool{}
	for i := range daemons.Items {
		taken[daemons.Items[i].Spec.BrokerID] = true
	}
	// An earlier promise may have been kept, unseen as yet, so it must stand.
	if earlier, ok := b.promised[key]; ok && earlier.cluster == cluster && !taken[earlier.id] {
		return earlier.id, nil
	}
	for other, p := range b.promised {
		if other.Namespace == key.Namespace && p.cluster == cluster {
			taken[p.id] = true
		}
	}
	var id int32
	for taken[id] {
		id++
	}
	b.promised[key] = promise{cluster: cluster, id: id, made: b.now()}
	return id, nil
}

// upgradingReason marks, in the Rolling condition, a Topic that holds one of the upgradeSlots.
const upgradingReason = "Upgrading"

// upgradeSlots limit how many Topics roll because the operator has changed. A Topic keeps its slot until its pods are
// ready again, so a bad release gets no further than the limit.
type upgradeSlots struct {
	api   kube
	limit int
	mu    sync.Mutex
	// held is nil until it has been read back from the Topics' conditions.
	held map[client.ObjectKey]bool
}

// holds reports whether the Topic has a slot. With take, it gets one that is free.
func (u *upgradeSlots) holds(ctx context.Context, topic client.ObjectKey, take bool) (bool, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.held == nil {
		var topics v1alpha1.TopicList
		if err := u.api.List(ctx, &topics, client.UnsafeDisableDeepCopy); err != nil {
			return false, err
		}
		u.held = map[client.ObjectKey]bool{}
		for i := range topics.Items {
			other := &topics.Items[i]
			rolling := meta.FindStatusCondition(other.Status.Conditions, v1alpha1.ConditionRolling)
			if rolling != nil && rolling.Reason == upgradingReason && other.DeletionTimestamp == nil {
				u.held[client.ObjectKeyFromObject(other)] = true
			}
		}
	}
	if take && len(u.held) < u.limit {
		u.held[topic] = true
	}
	return u.held[topic], nil
}

func (u *upgradeSlots) release(topic client.ObjectKey) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.held, topic)
}
