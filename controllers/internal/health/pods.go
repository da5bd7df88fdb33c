package health

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
)

// eventSlack is how much older than the work in hand an event may be and still be about it.
const eventSlack = 10 * time.Second

// podsFailing returns Kubernetes' own reason for the first pod that cannot start.
func podsFailing(seen *observed.Topic, around Surroundings, conditions *Conditions) Note {
	for ordinal := range seen.Size() {
		pod := seen.Pods[ordinal]
		var note Note
		switch {
		case pod == nil:
			note = whyMissing(seen, around, conditions)
		case observed.NodeLost(pod):
			note = Notef("NodeNotReady", "Pod %s is on node %s, which does not answer; if it is gone for good, run: kubectl cordwood replace %s",
				pod.Name, pod.Spec.NodeName, pod.Name)
		case pod.DeletionTimestamp == nil && !seen.Ready(ordinal):
			note = cmp.Or(whyUnbound(seen.ClaimsOf(ordinal), around), whyNotRunning(pod, around))
		}
		if note.Set() {
			return note
		}
	}
	return Note{}
}

// whyMissing ignores a refusal from before the present work, since events stay for an hour.
func whyMissing(seen *observed.Topic, around Surroundings, conditions *Conditions) Note {
	event := around.Warning(seen.StatefulSet.UID, "FailedCreate")
	if event == nil {
		return Note{}
	}
	stillFailing := conditions.Age(v1alpha1.ConditionPodsFailing) > 0
	if !stillFailing && around.Now.Sub(LastSeen(event)) > conditions.Age(v1alpha1.ConditionReconciling)+eventSlack {
		return Note{}
	}
	return Note{Reason: event.Reason, Message: event.Message}
}

func whyUnbound(claims []*observed.Claim, around Surroundings) Note {
	for _, claim := range claims {
		if claim.Status.Phase == corev1.ClaimLost {
			return Notef("ClaimLost", "PersistentVolumeClaim %s has lost its volume, %s", claim.Name, claim.Spec.VolumeName)
		}
		if claim.Status.Phase == corev1.ClaimBound {
			continue
		}
		if event := around.Warning(claim.UID, "ProvisioningFailed", "FailedBinding", "VolumeMismatch"); event != nil {
			return Notef(event.Reason, "PersistentVolumeClaim %s: %s", claim.Name, event.Message)
		}
	}
	return Note{}
}

func whyNotRunning(pod *corev1.Pod, around Surroundings) Note {
	if scheduled := observed.PodCondition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		return Notef(cmp.Or(scheduled.Reason, corev1.PodReasonUnschedulable), "Pod %s: %s", pod.Name, scheduled.Message)
	}
	if pod.Status.Phase == corev1.PodFailed {
		return Notef(cmp.Or(pod.Status.Reason, "PodFailed"), "Pod %s: %s", pod.Name, pod.Status.Message)
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		// A crashing container is by turns waiting and terminated. Both get one reason, so that the fault has one age.
		waiting, exit := container.State.Waiting, cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
		switch {
		case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing", "CrashLoopBackOff"}, waiting.Reason):
			return Notef(waiting.Reason, "Pod %s: %s", pod.Name, waiting.Message)
		case exit != nil && exit.ExitCode != 0 && !container.Ready && container.RestartCount > 0 &&
			(container.State.Running == nil || around.Now.Sub(exit.FinishedAt.Time) < Patience && container.RestartCount > 2):
			return Notef("CrashLoopBackOff", "Pod %s: container %s exited with code %d (%s): %s",
				pod.Name, container.Name, exit.ExitCode, exit.Reason, lastLine(exit.Message))
		}
	}
	if pod.Status.Phase == corev1.PodPending {
		if event := around.Warning(pod.UID, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"); event != nil {
			return Notef(event.Reason, "Pod %s: %s", pod.Name, event.Message)
		}
	}
	return Note{}
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// LastSeen is when an event last happened, whichever of the two event APIs recorded it.
func LastSeen(event *corev1.Event) time.Time {
	switch {
	case event.Series != nil:
		return event.Series.LastObservedTime.Time
	case !event.LastTimestamp.IsZero():
		return event.LastTimestamp.Time
	}
	return event.EventTime.Time
}
