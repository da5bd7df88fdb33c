//go:build linux

package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	provisionerName = "cordwood.io/local-node"

	// The annotations by which Kubernetes works with an external provisioner.
	wantedProvisioner = "volume.kubernetes.io/storage-provisioner"
	selectedNode      = "volume.kubernetes.io/selected-node"
	provisionedBy     = "pv.kubernetes.io/provisioned-by"
)

// maxSize gives tests a request that fails, as every real storage system has one.
var maxSize = resource.MustParse("1Ti")

// The provisioner makes, grows and deletes a local PersistentVolume for each claim of its classes.
type provisioner struct {
	client client.Client
	fresh  client.Reader
	events events.EventRecorder
	disks  disks
}

func addProvisioner(mgr ctrl.Manager, disks disks) error {
	p := provisioner{mgr.GetClient(), mgr.GetAPIReader(), mgr.GetEventRecorder(provisionerName), disks}
	err := ctrl.NewControllerManagedBy(mgr).For(&corev1.PersistentVolumeClaim{}).
		Complete(reconcile.AsReconciler(p.client, claimReconciler{p}))
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&corev1.PersistentVolume{}).
		Complete(reconcile.AsReconciler(p.client, volumeReconciler{p}))
}

type claimReconciler struct{ provisioner }

func (p claimReconciler) Reconcile(ctx context.Context, claim *corev1.PersistentVolumeClaim) (reconcile.Result, error) {
	var err error
	switch {
	case claim.DeletionTimestamp != nil:
	case claim.Status.Phase == corev1.ClaimBound:
		if err = p.resize(ctx, claim); err != nil {
			p.events.Eventf(claim, nil, corev1.EventTypeWarning, "VolumeResizeFailed", "Resize", "%v", err)
		}
	case claim.Spec.VolumeName == "" && claim.Annotations[wantedProvisioner] == provisionerName:
		if err = p.provision(ctx, claim); err != nil {
			p.events.Eventf(claim, nil, corev1.EventTypeWarning, "ProvisioningFailed", "Provision", "%v", err)
		}
	}
	return reconcile.Result{}, err
}

func requested(claim *corev1.PersistentVolumeClaim) (int64, error) {
	size := claim.Spec.Resources.Requests.Storage()
	if size.Cmp(maxSize) > 0 {
		return 0, fmt.Errorf("%s is more than the largest volume of the local node, %s", size, &maxSize)
	}
	return size.Value(), nil
}

func capacity(size int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(size, resource.BinarySI)}
}

func (p provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	name := "pvc-" + string(claim.UID)
	// The disk is about to be wiped, so a cache's word that its volume does not exist is not enough.
	if err := p.fresh.Get(ctx, client.ObjectKey{Name: name}, &corev1.PersistentVolume{}); !apierrors.IsNotFound(err) {
		return err
	}
	var class storagev1.StorageClass
	if err := p.client.Get(ctx, client.ObjectKey{Name: *claim.Spec.StorageClassName}, &class); err != nil {
		return err
	}
	kind, known := filesystems[class.Parameters["fsType"]]
	if !known {
		return fmt.Errorf("StorageClass %s: parameters.fsType must be xfs or ext4", class.Name)
	}
	size, err := requested(claim)
	if err != nil {
		return err
	}
	size = max(size, kind.minBytes)
	if err := p.disks.create(ctx, name, kind, size); err != nil {
		return err
	}
	return p.client.Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedBy: provisionerName}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      capacity(size),
			AccessModes:                   claim.Spec.AccessModes,
			ClaimRef:                      &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: p.disks.mountPoint(name)}},
			NodeAffinity:                  onNode(claim.Annotations[selectedNode]),
		},
	})
}

func onNode(name string) *corev1.VolumeNodeAffinity {
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{name}}},
	}}}}
}

// resize serves a raised request. The API server admits one only where the class allows it.
func (p provisioner) resize(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) <= 0 {
		return nil
	}
	var volume corev1.PersistentVolume
	if err := p.fresh.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &volume); err != nil {
		return err
	}
	if volume.Annotations[provisionedBy] != provisionerName {
		return nil
	}
	size, err := requested(claim)
	if err != nil {
		return err
	}
	if size > volume.Spec.Capacity.Storage().Value() {
		if err := p.disks.grow(ctx, volume.Name, size); err != nil {
			return err
		}
		volume.Spec.Capacity = capacity(size)
		if err := p.client.Update(ctx, &volume); err != nil {
			return err
		}
	}
	patch := client.MergeFrom(claim.DeepCopy())
	claim.Status.Capacity = volume.Spec.Capacity
	return p.client.Status().Patch(ctx, claim, patch)
}

type volumeReconciler struct{ provisioner }

func (p volumeReconciler) Reconcile(ctx context.Context, volume *corev1.PersistentVolume) (reconcile.Result, error) {
	if volume.Annotations[provisionedBy] != provisionerName || volume.Status.Phase != corev1.VolumeReleased ||
		volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return reconcile.Result{}, nil
	}
	if err := p.disks.remove(volume.Name); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, client.IgnoreNotFound(p.client.Delete(ctx, volume))
}
