package v1alpha1

// Conditions that every Topic has. Ready, Reconciling and Stalled follow kstatus, and a TopicCluster has them too.
const (
	// ConditionReady is True when every partition accepts acks=all, every live daemon has applied the current
	// generation, and the Topic is not stalled.
	ConditionReady = "Ready"
	// ConditionReconciling is True while the operator is still working towards the spec.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is True when a person must act. Reconciling is then False.
	ConditionStalled = "Stalled"
	// ConditionAvailable is True when every partition accepts acks=all, under whichever spec was last applied.
	ConditionAvailable = "Available"
	// ConditionGroupsAvailable is True when the cluster can coordinate consumer groups and store their offsets.
	ConditionGroupsAvailable = "GroupsAvailable"
)

// Conditions that name a risk, a fault or work in progress. Each is present only while it is True.
const (
	// ConditionPaused means that PausedAnnotation is set.
	ConditionPaused = "Paused"
	// ConditionPodsFailing means that a pod cannot start. It carries Kubernetes' own reason.
	ConditionPodsFailing = "PodsFailing"
	// ConditionPartitionsOffline means that a partition has no leader.
	ConditionPartitionsOffline = "PartitionsOffline"
	// ConditionUnderReplicated means that a replica is out of sync, or that its daemon is down.
	ConditionUnderReplicated = "UnderReplicated"
	// ConditionStorageFault means that a volume is full, failed or foreign, or that a replica's log is at fault.
	ConditionStorageFault = "StorageFault"
	// ConditionRetentionExceedsVolume means that the partitions may grow beyond their volume.
	ConditionRetentionExceedsVolume = "RetentionExceedsVolume"
	// ConditionStorageClassDiffers means that a volume from before has another class than the spec names.
	ConditionStorageClassDiffers = "StorageClassDiffers"
	// ConditionReplicasShareNode means that one node holds two replicas of a partition.
	ConditionReplicasShareNode = "ReplicasShareNode"
	// ConditionNoReplicaToSpare means that a replicated Topic needs all of its replicas for acks=all.
	ConditionNoReplicaToSpare = "NoReplicaToSpare"
	// ConditionScaling means that replicas are being copied or dropped.
	ConditionScaling = "Scaling"
	// ConditionResizing means that volumes are growing.
	ConditionResizing = "Resizing"
	// ConditionRolling means that pods are being replaced.
	ConditionRolling = "Rolling"
	// ConditionLargeCluster means that the cluster has enough daemons to burden its clients.
	ConditionLargeCluster = "LargeCluster"
)
