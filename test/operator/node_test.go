package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

const (
	// A pod whose image has this in its name never starts.
	brokenImage = "broken"
	// While a Partition has this annotation, no replica joins its in-sync set.
	slowCopies = "test/slow-copies"
	// A claim grows to no more than this.
	largestVolume = 100 << 30
)

// pretendNode stands in for the StatefulSet controller, the provisioner, the kubelet and the daemons. It also notes
// each thing that the operator does that would have hurt real ones.
type pretendNode struct {
	client.Client
	live client.Reader
	// harm maps a namespace to the last harm done in it.
	harm sync.Map
	// held maps a directory id to the indexes of the partitions on that volume.
	held sync.Map
}

func startNode(ctx context.Context, config *rest.Config, types *runtime.Scheme) (*pretendNode, error) {
	manager, err := ctrl.NewManager(config, ctrl.Options{Scheme: types, Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		return nil, err
	}
	n := &pretendNode{Client: manager.GetClient(), live: manager.GetAPIReader()}
	topicOf := func(object client.Object) []string { return []string{object.GetLabels()[v1alpha1.TopicLabel]} }
	builder := ctrl.NewControllerManagedBy(manager).Named("node").WithOptions(controller.Options{MaxConcurrentReconciles: 4})
	for _, kind := range []client.Object{&appsv1.StatefulSet{}, &corev1.Pod{}, &corev1.PersistentVolumeClaim{}, &v1alpha1.Daemon{}, &v1alpha1.Partition{}} {
		err = errors.Join(err, manager.GetFieldIndexer().IndexField(ctx, kind, "topic", topicOf))
		builder.Watches(kind, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []ctrl.Request {
			return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: object.GetNamespace(), Name: topicOf(object)[0]}}}
		}))
	}
	if err := errors.Join(err, builder.Complete(n)); err != nil {
		return nil, err
	}
	go func() {
		if err := manager.Start(ctx); err != nil && ctx.Err() == nil {
			panic(err)
		}
	}()
	return n, nil
}

// workload is one Topic's objects.
type workload struct {
	*pretendNode
	sets       appsv1.StatefulSetList
	pods       corev1.PodList
	claims     corev1.PersistentVolumeClaimList
	daemons    v1alpha1.DaemonList
	partitions v1alpha1.PartitionList
}

func (n *pretendNode) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	w := &workload{pretendNode: n}
	var errs []error
	for _, list := range []client.ObjectList{&w.sets, &w.pods, &w.claims, &w.daemons, &w.partitions} {
		errs = append(errs, n.List(ctx, list, client.InNamespace(request.Namespace), client.MatchingFields{"topic": request.Name}))
	}
	if request.Name == "" || errors.Join(errs...) != nil {
		return ctrl.Result{}, errors.Join(errs...)
	}
	for i := range w.claims.Items {
		errs = append(errs, w.provision(ctx, &w.claims.Items[i]))
	}
	for i := range w.sets.Items {
		errs = append(errs, w.makePods(ctx, &w.sets.Items[i]))
	}
	for i := range w.pods.Items {
		errs = append(errs, w.runPod(ctx, &w.pods.Items[i]))
	}
	for i := range w.partitions.Items {
		errs = append(errs, w.replicate(ctx, &w.partitions.Items[i]))
	}
	for i := range w.daemons.Items {
		errs = append(errs, w.report(ctx, &w.daemons.Items[i]))
	}
	if errors.Join(errs...) != nil {
		return ctrl.Result{RequeueAfter: 50 * time.Millisecond}, nil //nolint:nilerr // the cache was behind
	}
	return ctrl.Result{}, nil
}

func setStatus[S any](ctx context.Context, w *workload, object client.Object, status *S, want S) error {
	if equality.Semantic.DeepEqual(*status, want) {
		return nil
	}
	*status = want
	return w.Status().Update(ctx, object)
}

func (w *workload) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.DeletionTimestamp != nil {
		claim.Finalizers = nil
		return w.Update(ctx, claim)
	}
	if claim.Spec.Resources.Requests.Storage().Value() > largestVolume {
		return nil
	}
	if claim.Spec.VolumeName == "" {
		claim.Spec.VolumeName = string(claim.UID)
		return w.Update(ctx, claim)
	}
	return setStatus(ctx, w, claim, &claim.Status, corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: claim.Spec.Resources.Requests})
}

func (w *workload) makePods(ctx context.Context, set *appsv1.StatefulSet) error {
	if set.DeletionTimestamp != nil {
		set.Finalizers = nil
		return w.Update(ctx, set)
	}
	template, err := json.Marshal(set.Spec.Template)
	revision, errs := fmt.Sprint(crc32.ChecksumIEEE(template)), []error{err}
	wanted := map[string]bool{}
	for ordinal := range *set.Spec.Replicas {
		name := fmt.Sprint(set.Name, "-", ordinal)
		if wanted[name] = true; w.pod(name) != nil {
			continue
		}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: name, Labels: maps.Clone(set.Spec.Template.Labels), Annotations: set.Spec.Template.Annotations,
		}, Spec: *set.Spec.Template.Spec.DeepCopy()}
		pod.Labels[appsv1.StatefulSetRevisionLabel], pod.Spec.NodeName = revision, "the-node"
		pod.Spec.Containers[0].VolumeMounts = nil
		errs = append(errs, w.Create(ctx, pod))
	}
	for i := range w.pods.Items {
		if pod := &w.pods.Items[i]; !wanted[pod.Name] && pod.DeletionTimestamp == nil {
			errs = append(errs, w.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}))
		}
	}
	return errors.Join(append(errs, setStatus(ctx, w, set, &set.Status, appsv1.StatefulSetStatus{ObservedGeneration: set.Generation, UpdateRevision: revision}))...)
}

func (w *workload) pod(name string) *corev1.Pod {
	if i := slices.IndexFunc(w.pods.Items, func(pod corev1.Pod) bool { return pod.Name == name }); i >= 0 {
		return &w.pods.Items[i]
	}
	return nil
}

func (w *workload) running(name string) bool {
	pod := w.pod(name)
	return pod != nil && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
}

func (w *workload) runPod(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return errors.Join(w.judgeStop(ctx, pod), w.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}))
	}
	if len(pod.Status.ContainerStatuses) > 0 {
		return nil
	}
	container := corev1.ContainerStatus{Name: pod.Spec.Containers[0].Name}
	if strings.Contains(pod.Spec.Containers[0].Image, brokenImage) {
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "no such image"}
	} else {
		container.Ready, container.State.Running = true, &corev1.ContainerStateRunning{}
		pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	return w.Status().Update(ctx, pod)
}

// judgeStop notes the end of a running pod that leaves a partition of three or more replicas with fewer than two.
func (w *workload) judgeStop(ctx context.Context, pod *corev1.Pod) error {
	now := &workload{}
	selection := []client.ListOption{client.InNamespace(pod.Namespace), client.MatchingLabels{v1alpha1.TopicLabel: pod.Labels[v1alpha1.TopicLabel]}}
	if err := errors.Join(w.live.List(ctx, &now.pods, selection...), w.live.List(ctx, &now.partitions, selection...)); err != nil {
		return err
	}
	if current := now.pod(pod.Name); current == nil || current.UID != pod.UID || pod.Status.Phase != corev1.PodRunning {
		return nil
	}
	for _, partition := range now.partitions.Items {
		left := slices.DeleteFunc(partition.CaughtUp(), func(name string) bool { return !now.running(name) })
		if slices.Contains(partition.Spec.Replicas, pod.Name) && partition.Status.MinInSync > 1 && len(left) < 2 {
			w.harm.Store(pod.Namespace, fmt.Sprintf("stopping %s left %s with %v", pod.Name, partition.Name, left))
		}
	}
	return nil
}

func (w *workload) directoryOf(daemon string) string {
	i := slices.IndexFunc(w.claims.Items, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == v1alpha1.ClaimName(daemon, 0) })
	if i < 0 {
		return ""
	}
	return string(w.claims.Items[i].UID)
}

func (w *workload) heldBy(daemon string) []int32 {
	stored, _ := w.held.Load(w.directoryOf(daemon))
	indexes, _ := stored.([]int32)
	return slices.Clone(indexes)
}

// judgeRebuild notes a Partition whose replicas would elect without seeing one of the copies.
func (w *workload) judgeRebuild(partition *v1alpha1.Partition) {
	for _, daemon := range w.daemons.Items {
		if slices.Contains(w.heldBy(daemon.Name), partition.Spec.Index) && !slices.Contains(partition.Spec.Replicas, daemon.Name) {
			w.harm.Store(partition.Namespace, fmt.Sprintf("%s was rebuilt from %v, without the copy on %s", partition.Name, partition.Spec.Replicas, daemon.Name))
		}
	}
}

func (w *workload) replicate(ctx context.Context, partition *v1alpha1.Partition) error {
	if !partition.Placed() {
		return nil
	}
	if partition.Status.ObjectUID != partition.UID {
		w.judgeRebuild(partition)
		if slices.ContainsFunc(partition.Spec.Replicas, func(name string) bool { return !w.running(name) }) {
			return nil // the first election waits for every replica
		}
	}
	before, status := partition.CurrentStatus(), v1alpha1.PartitionStatus{ObjectUID: partition.UID}
	for _, name := range partition.Spec.Replicas {
		switch {
		case slices.Contains(before.InSync, name):
		case !w.running(name) || partition.Annotations[slowCopies] != "":
			continue
		}
		status.InSync = append(status.InSync, name)
		status.Members = append(status.Members, v1alpha1.PartitionMember{Daemon: name, DirectoryID: w.directoryOf(name)})
		if !w.running(name) {
			status.Lagging = append(status.Lagging, name)
		} else if status.Leader == "" {
			status.Leader = name
		}
	}
	if len(before.InSync) > 0 && !slices.ContainsFunc(before.InSync, func(name string) bool { return slices.Contains(status.InSync, name) }) {
		w.harm.Store(partition.Namespace, fmt.Sprintf("%s dropped all of its copies, on %v", partition.Name, before.InSync))
	}
	status.ReplicationFactor = int32(len(status.InSync))
	status.MinInSync = v1alpha1.DefaultMinInSync(status.ReplicationFactor)
	return setStatus(ctx, w, partition, &partition.Status, status)
}

func (w *workload) report(ctx context.Context, daemon *v1alpha1.Daemon) error {
	if !w.running(daemon.Name) || len(daemon.Spec.Topics) == 0 {
		return nil
	}
	volume := v1alpha1.VolumeStatus{Path: "/log0", DirectoryID: w.directoryOf(daemon.Name), State: v1alpha1.VolumeOnline}
	held := v1alpha1.HeldTopic{Name: daemon.Spec.Topics[0].Name, ID: daemon.Spec.Topics[0].ID, Partitions: w.heldBy(daemon.Name)}
	for _, partition := range w.partitions.Items {
		if !partition.Placed() {
			continue
		}
		held.Partitions = slices.DeleteFunc(held.Partitions, func(index int32) bool { return index == partition.Spec.Index })
		if slices.Contains(partition.Spec.Replicas, daemon.Name) {
			held.Partitions = append(held.Partitions, partition.Spec.Index)
		}
	}
	if slices.Sort(held.Partitions); len(held.Partitions) > 0 {
		volume.Holds = []v1alpha1.HeldTopic{held}
	}
	if volume.DirectoryID != "" {
		w.held.Store(volume.DirectoryID, slices.Clone(held.Partitions))
	}
	return setStatus(ctx, w, daemon, &daemon.Status, v1alpha1.DaemonStatus{
		ObjectUID: daemon.UID, ObservedGeneration: daemon.Generation, PodUID: string(w.pod(daemon.Name).UID), Volumes: []v1alpha1.VolumeStatus{volume},
	})
}
