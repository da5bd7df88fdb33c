package specs

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

const (
	// ContainerName is the name of the daemon's container.
	ContainerName = "storaged"
	// PodSettingsAnnotation holds a hash of the Topic's own spec.pod. An outdated pod on which it is current was
	// outdated by a change to the operator.
	PodSettingsAnnotation = "cordwood.io/pod-settings"

	logDirRoot = "/var/lib/cordwood/"
	peerDir    = "/etc/cordwood/peer"
	nonRootID  = 65532
)

// Hash is a short digest of an API type.
func Hash(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("encoding %T: %v", value, err))
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

func podTemplate(topic *v1alpha1.Topic, settings Settings) corev1.PodTemplateSpec {
	pod := settings.pod(topic.Spec.Pod)
	reserved := func(key, _ string) bool { return strings.HasPrefix(key, "cordwood.io/") }
	maps.DeleteFunc(pod.Labels, reserved)
	maps.DeleteFunc(pod.Annotations, reserved)
	container := daemonContainer(topic, pod)
	if pod.Image == settings.Image {
		container.ImagePullPolicy = settings.PullPolicy
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      overlay(overlay(map[string]string{"app.kubernetes.io/name": "cordwood"}, pod.Labels), Labels(topic)),
			Annotations: overlay(pod.Annotations, map[string]string{PodSettingsAnnotation: Hash(topic.Spec.Pod)}),
		},
		Spec: corev1.PodSpec{
			ServiceAccountName:            v1alpha1.StatefulSetName(topic.Name),
			AutomountServiceAccountToken:  new(true),
			EnableServiceLinks:            new(false),
			TerminationGracePeriodSeconds: new(int64(60)),
			SecurityContext:               securityContext(pod.SecurityContext, settings.OmitUserIDs),
			ImagePullSecrets:              pod.ImagePullSecrets,
			NodeSelector:                  pod.NodeSelector,
			Tolerations:                   pod.Tolerations,
			PriorityClassName:             pod.PriorityClassName,
			Affinity:                      cmp.Or(pod.Affinity, preferOwnNode(topic)),
			TopologySpreadConstraints:     spreadConstraints(topic, pod.TopologySpreadConstraints),
			Containers:                    []corev1.Container{container},
			Volumes: []corev1.Volume{{
				Name:         "peer",
				VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: PeerSecretName(topic.ClusterName())}},
			}},
		},
	}
}

func daemonContainer(topic *v1alpha1.Topic, pod v1alpha1.PodSpec) corev1.Container {
	var logDirs []string
	mounts := []corev1.VolumeMount{{Name: "peer", MountPath: peerDir, ReadOnly: true}}
	for volume := range Volumes(topic) {
		path := logDirRoot + strconv.Itoa(volume)
		logDirs = append(logDirs, path)
		mounts = append(mounts, corev1.VolumeMount{Name: claimTemplateName(volume), MountPath: path})
	}
	return corev1.Container{
		Name:    ContainerName,
		Image:   pod.Image,
		Command: []string{"/storaged"},
		Args: []string{
			"pod",
			"--log-dirs=" + strings.Join(logDirs, ","),
			"--cluster=" + topic.ClusterName(),
			"--peer-secret-file=" + peerDir + "/" + PeerSecretKey,
		},
		Env: []corev1.EnvVar{
			fieldEnv("POD_NAME", "metadata.name"),
			fieldEnv("POD_NAMESPACE", "metadata.namespace"),
			fieldEnv("POD_UID", "metadata.uid"),
			fieldEnv("POD_IP", "status.podIP"),
			{Name: "MEMORY_LIMIT", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory"}}},
		},
		// The listeners are not among these, since they change with no restart.
		Ports: []corev1.ContainerPort{
			{Name: "peer", ContainerPort: v1alpha1.PeerPort},
			{Name: "metrics", ContainerPort: v1alpha1.MetricsPort},
		},
		Resources:    corev1.ResourceRequirements{Requests: pod.Resources.Requests, Limits: pod.Resources.Limits},
		VolumeMounts: mounts,
		// /healthz answers during recovery too, so no recovery is too long for this probe.
		LivenessProbe:            probe("/healthz", 10, 6),
		ReadinessProbe:           probe("/readyz", 2, 3),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

func fieldEnv(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

func probe(path string, periodSeconds, failures int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:     corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("metrics")}},
		PeriodSeconds:    periodSeconds,
		TimeoutSeconds:   5,
		FailureThreshold: failures,
	}
}

// securityContext fills in what own leaves out with values that pass the restricted Pod Security level.
func securityContext(own *corev1.PodSecurityContext, omitUserIDs bool) *corev1.PodSecurityContext {
	security := cmp.Or(own, &corev1.PodSecurityContext{})
	if security.RunAsUser == nil || *security.RunAsUser != 0 {
		security.RunAsNonRoot = cmp.Or(security.RunAsNonRoot, new(true))
	}
	security.SeccompProfile = cmp.Or(security.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	// The default policy walks every segment file at each start.
	security.FSGroupChangePolicy = cmp.Or(security.FSGroupChangePolicy, new(corev1.FSGroupChangeOnRootMismatch))
	if !omitUserIDs {
		security.RunAsUser = cmp.Or(security.RunAsUser, new(int64(nonRootID)))
		security.RunAsGroup = cmp.Or(security.RunAsGroup, new(int64(nonRootID)))
		security.FSGroup = cmp.Or(security.FSGroup, security.RunAsGroup)
	}
	return security
}

// preferOwnNode is only a preference, so that three replicas also run on a cluster of one node.
func preferOwnNode(topic *v1alpha1.Topic) *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
			Weight:          100,
			PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: selector(topic)},
		}},
	}}
}

func spreadConstraints(topic *v1alpha1.Topic, own []corev1.TopologySpreadConstraint) []corev1.TopologySpreadConstraint {
	constraints := listOr(own, []corev1.TopologySpreadConstraint{
		{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.ScheduleAnyway},
	})
	for i := range constraints {
		constraints[i].LabelSelector = cmp.Or(constraints[i].LabelSelector, selector(topic))
	}
	return constraints
}
