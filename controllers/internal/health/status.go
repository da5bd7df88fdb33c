// Package health turns what was seen and done in one pass into a Topic's status. It is pure.
package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// Patience is how long a fault that may pass by itself lasts before it stalls the Topic. Stalled fails a sync, and an
// autoscaler needs minutes to add a node.
const Patience = 5 * time.Minute

// routingDelay covers the second for which kube-proxy gathers changes, the second that a pod's times are rounded
// down by, and the way between them. Until then a connection to the Service is refused.
const routingDelay = 3 * time.Second

// maxMessage keeps a status small whatever a driver or an admission webhook says.
const maxMessage = 1000

// A Note is the reason and message of a condition. The zero value is no note.
type Note struct{ Reason, Message string }

// Notef makes a Note.
func Notef(reason, format string, args ...any) Note {
	return Note{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Set reports whether there is a note.
func (n Note) Set() bool { return n.Reason != "" }

// Findings are what a pass has learnt that the objects do not show.
type Findings struct {
	Paused bool
	// Stalled needs a person, and Waiting ends by itself. Either may have cut the pass short.
	Stalled, Waiting Note
	// Refused is Kubernetes' refusal to make an object that the pods need.
	Refused                    Note
	Scaling, Resizing, Rolling Note
	// Unplaced says why Partitions are missing, or are not placed.
	Unplaced         Note
	MovingPartitions int
	MovingReplicas   int
}

// Surroundings are what a Topic's status rests on apart from its own objects.
type Surroundings struct {
	Now time.Time
	// VolumeSize is spec.storage.size with its default.
	VolumeSize resource.Quantity
	// MissingService names a Service that clients need and that the cluster lacks.
	MissingService string
	// Listeners are the cluster's, or nil before it has any.
	Listeners []v1alpha1.Listener
	// Offsets is the cluster's offsets Topic, or nil.
	Offsets *v1alpha1.Topic
	// LargeCluster is set if the cluster is.
	LargeCluster Note
	// Warning returns the newest Warning event about an object that has one of the reasons, or nil.
	Warning func(object types.UID, reasons ...string) *corev1.Event
}

// Status describes a Topic. For unchanged objects it returns the Topic's present status, so nothing is written.
func Status(seen *observed.Topic, found Findings, around Surroundings) v1alpha1.TopicStatus {
	topic := seen.Object
	partitions := surveyPartitions(seen, found.Unplaced)
	status := v1alpha1.TopicStatus{
		ObservedGeneration:  topic.Generation,
		Bootstrap:           specs.FirstBootstrap(topic.Namespace, topic.ClusterName(), around.Listeners),
		TopicName:           topic.KafkaName(),
		Partitions:          int32(len(seen.Partitions)),
		AvailablePartitions: int32(partitions.available),
		OfflinePartitions:   int32(len(partitions.offline)),
		MovingPartitions:    int32(found.MovingPartitions),
		Daemons:             int32(seen.Size()),
	}
	for ordinal := range seen.Size() {
		if seen.Ready(ordinal) {
			status.ReadyDaemons++
		}
	}
	if told := seen.InForce(); told != nil {
		status.TopicID, status.Config = told.ID, configInForce(told, partitions.factor)
	}

	c := NewConditions(topic.Status.Conditions, topic.Generation, around.Now)
	failing := cmp.Or(found.Refused, podsFailing(seen, around, c))
	storage, offline, behind := storageFault(seen), partitions.offlineNote(), partitions.behindNote()
	unavailable := whyUnavailable(seen, &status, partitions, around)
	if unavailable.Set() {
		unavailable = cmp.Or(failing, found.Unplaced, storage, unavailable)
	}
	stalled := cmp.Or(found.Stalled, partitions.needsPerson(), configRejected(seen),
		c.Overdue(v1alpha1.ConditionPodsFailing, failing), c.Overdue(v1alpha1.ConditionStorageFault, storage))
	notReady := cmp.Or(stalled, found.Waiting, unavailable, found.Unplaced, unapplied(seen, around.Listeners))
	working := cmp.Or(found.Waiting, failing, found.Rolling, found.Resizing, found.Scaling, notReady, storage, starting(seen, &status), behind)
	var paused Note
	if found.Paused {
		paused = Notef("Paused", "The operator changes nothing while %s is true", v1alpha1.PausedAnnotation)
		working = Note{}
	}

	serving := Notef("Serving", "Every partition accepts acks=all")
	c.Summarize(serving, notReady, working, stalled)
	c.Unless(v1alpha1.ConditionAvailable, serving, unavailable)
	c.Unless(v1alpha1.ConditionGroupsAvailable, Notef("Serving", "Consumer groups can join and commit"), whyNoGroups(topic, unavailable, around.Offsets))
	c.While(v1alpha1.ConditionPaused, paused)
	c.While(v1alpha1.ConditionPodsFailing, failing)
	c.While(v1alpha1.ConditionPartitionsOffline, offline)
	c.While(v1alpha1.ConditionUnderReplicated, behind)
	c.While(v1alpha1.ConditionStorageFault, storage)
	c.While(v1alpha1.ConditionScaling, found.Scaling)
	c.While(v1alpha1.ConditionResizing, found.Resizing)
	c.While(v1alpha1.ConditionRolling, found.Rolling)
	c.While(v1alpha1.ConditionRetentionExceedsVolume, retentionExceedsVolume(topic, around.VolumeSize))
	c.While(v1alpha1.ConditionStorageClassDiffers, classDiffers(seen))
	c.While(v1alpha1.ConditionReplicasShareNode, partitions.sharedNode)
	c.While(v1alpha1.ConditionNoReplicaToSpare, partitions.noneToSpare)
	c.While(v1alpha1.ConditionLargeCluster, around.LargeCluster)
	status.Conditions = c.List
	return status
}

func whyUnavailable(seen *observed.Topic, status *v1alpha1.TopicStatus, partitions survey, around Surroundings) Note {
	told := seen.InForce()
	switch {
	case told == nil || len(seen.Partitions) == 0:
		return Notef("Starting", "Waiting for the daemons to start")
	case len(partitions.offline) > 0:
		return partitions.offlineNote()
	case len(partitions.unwritable) > 0:
		return Notef("NotEnoughReplicas", "Too few replicas are in sync and have room for acks=all: %s", partitionList(partitions.unwritable))
	case len(seen.Partitions) < int(told.Partitions):
		return Notef("PartitionsMissing", "%d of %d partitions exist", len(seen.Partitions), told.Partitions)
	case status.ReadyDaemons == 0:
		return Notef("Starting", "Waiting for a pod to be ready")
	case around.MissingService != "":
		return Notef("NoService", "Service %s is missing, or is not Cordwood's", around.MissingService)
	case !routed(seen, around.Now):
		return Notef("Starting", "Waiting for the bootstrap Service to lead to the new pod")
	}
	return Note{}
}

// routed reports whether some pod has been ready for long enough to get a Service's traffic. A node's clock that is
// far ahead delays nothing.
func routed(seen *observed.Topic, now time.Time) bool {
	for ordinal, pod := range seen.Pods {
		if seen.Ready(ordinal) && now.Sub(observed.PodCondition(pod, corev1.PodReady).LastTransitionTime.Time).Abs() >= routingDelay {
			return true
		}
	}
	return false
}

// unapplied names a daemon that runs with an earlier spec.
func unapplied(seen *observed.Topic, listeners []v1alpha1.Listener) Note {
	for _, ordinal := range observed.Keys(seen.Daemons) {
		daemon := seen.Daemons[ordinal]
		told := slices.ContainsFunc(daemon.Spec.Topics, func(t v1alpha1.DaemonTopic) bool { return t.Generation == seen.Object.Generation })
		if ordinal < seen.Size() && seen.Serving(ordinal) && (!told || daemon.Status.ObservedGeneration != daemon.Generation) {
			return Notef("Applying", "Waiting for %s to apply the spec", daemon.Name)
		}
		if ordinal < seen.Size() && seen.Serving(ordinal) && ServesOtherListeners(daemon, listeners) {
			return Notef("Applying", "Waiting for %s to change its listeners", daemon.Name)
		}
	}
	return Note{}
}

// ServesOtherListeners is false for a daemon that has none open: its pod is not ready, which says enough.
func ServesOtherListeners(daemon *v1alpha1.Daemon, listeners []v1alpha1.Listener) bool {
	return daemon.Live() && len(daemon.Status.Listeners) > 0 && !slices.Equal(daemon.Status.Listeners, listeners)
}

func starting(seen *observed.Topic, status *v1alpha1.TopicStatus) Note {
	switch {
	case seen.Revision() == "":
		return Notef("Starting", "Waiting for Kubernetes to act on StatefulSet %s", v1alpha1.StatefulSetName(seen.Object.Name))
	case status.ReadyDaemons < status.Daemons:
		return Notef("Starting", "%d of %d pods are ready", status.ReadyDaemons, status.Daemons)
	}
	return Note{}
}

// whyNoGroups does not repeat the offsets Topic's message, each change of which would be a write to every Topic.
func whyNoGroups(topic *v1alpha1.Topic, unavailable Note, offsets *v1alpha1.Topic) Note {
	switch {
	case topic.KafkaName() == v1alpha1.OffsetsTopicName:
		return unavailable
	case offsets == nil || offsets.DeletionTimestamp != nil || !meta.IsStatusConditionTrue(offsets.Status.Conditions, v1alpha1.ConditionAvailable):
		return Notef("OffsetsUnavailable", "Consumer groups cannot join or commit while Topic %s is unavailable; its status says why",
			v1alpha1.OffsetsResourceName(topic.ClusterName()))
	}
	return Note{}
}

// Conditions builds a list of conditions, keeping the times at which the previous ones changed.
type Conditions struct {
	List       []metav1.Condition
	previous   []metav1.Condition
	generation int64
	now        time.Time
}

// NewConditions starts an empty list.
func NewConditions(previous []metav1.Condition, generation int64, now time.Time) *Conditions {
	return &Conditions{previous: previous, generation: generation, now: now}
}

func (c *Conditions) add(kind string, status metav1.ConditionStatus, note Note) {
	since := metav1.NewTime(c.now.Truncate(time.Second))
	if old := meta.FindStatusCondition(c.previous, kind); old != nil && old.Status == status {
		since = old.LastTransitionTime
	}
	c.List = append(c.List, metav1.Condition{
		Type: kind, Status: status, Reason: note.Reason, Message: Clip(note.Message), ObservedGeneration: c.generation, LastTransitionTime: since,
	})
}

// Summarize adds the three conditions of kstatus, which must never see Reconciling and Stalled together.
func (c *Conditions) Summarize(ready, notReady, working, stalled Note) {
	c.Unless(v1alpha1.ConditionReady, ready, notReady)
	switch {
	case stalled.Set():
		c.add(v1alpha1.ConditionReconciling, metav1.ConditionFalse, Note{Reason: "Stalled"})
		c.add(v1alpha1.ConditionStalled, metav1.ConditionTrue, stalled)
		return
	case working.Set():
		c.add(v1alpha1.ConditionReconciling, metav1.ConditionTrue, working)
	default:
		c.add(v1alpha1.ConditionReconciling, metav1.ConditionFalse, Note{Reason: "Idle"})
	}
	c.add(v1alpha1.ConditionStalled, metav1.ConditionFalse, Note{Reason: "NotStalled"})
}

// Unless adds a condition that is True unless there is an objection.
func (c *Conditions) Unless(kind string, fine, objection Note) {
	if objection.Set() {
		c.add(kind, metav1.ConditionFalse, objection)
	} else {
		c.add(kind, metav1.ConditionTrue, fine)
	}
}

// While adds a condition that is present only while it is True.
func (c *Conditions) While(kind string, note Note) {
	if note.Set() {
		c.add(kind, metav1.ConditionTrue, note)
	}
}

// Age is how long a condition had been True before this list, or 0.
func (c *Conditions) Age(kind string) time.Duration {
	if old := meta.FindStatusCondition(c.previous, kind); old != nil && old.Status == metav1.ConditionTrue {
		return c.now.Sub(old.LastTransitionTime.Time)
	}
	return 0
}

// Overdue returns the note if its condition has outlasted Patience.
func (c *Conditions) Overdue(kind string, note Note) Note {
	if c.Age(kind) < Patience {
		return Note{}
	}
	return note
}

// Clip shortens a message to what a condition or an event should hold.
func Clip(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage], "") + "..."
}
