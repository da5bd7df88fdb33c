package replace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/daemons"
	"github.com/cordwood-io/cordwood/internal/plugin/kube"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

const (
	pollInterval = 500 * time.Millisecond
	// handoverTimeout is how long a pod that seems to run gets to hand over its partitions and stop.
	handoverTimeout = 20 * time.Second
)

// Plan is what replacing a daemon would discard, and whether that is safe.
type Plan struct {
	Daemon   string   `json:"daemon"`
	Claims   []string `json:"claims"`
	Copies   []Copy   `json:"copies"`
	Refusal  string   `json:"refusal,omitempty"`
	Replaced bool     `json:"replaced"`

	client *kube.Client
	facts  facts
}

// NewPlan examines a daemon and its peers, and changes nothing.
func NewPlan(ctx context.Context, client *kube.Client, name string) (*Plan, error) {
	f, err := gather(ctx, client, name)
	if err != nil {
		return nil, err
	}
	plan := planFrom(f)
	plan.client = client
	return plan, nil
}

func planFrom(f facts) *Plan {
	plan := &Plan{Daemon: f.target.Name, Claims: []string{}, Copies: f.copies(), facts: f}
	for _, claim := range claimsOf(f.target.Name, f.claims) {
		plan.Claims = append(plan.Claims, claim.Name)
	}
	last := slices.DeleteFunc(slices.Clone(plan.Copies), func(c Copy) bool { return c.Problem == "" })
	if plan.Refusal = f.unknownContents(); len(last) > 0 {
		plan.Refusal = fmt.Sprintf("its volumes may hold the last good copy of %s (%s-%d: %s)",
			term.Count(len(last), "partition"), last[0].Topic, last[0].Partition, last[0].Problem)
	}
	return plan
}

func gather(ctx context.Context, client *kube.Client, name string) (f facts, err error) {
	if f.target, err = kube.Daemons.Get(ctx, client, name); apierrors.IsNotFound(err) {
		return f, fmt.Errorf(`namespace %s has no daemon %q; "kubectl cordwood status TOPIC" lists a Topic's`, client.Namespace, name)
	} else if err != nil {
		return f, err
	}
	f.readings = daemons.Read(ctx, client, []v1alpha1.Daemon{*f.target})
	selector := v1alpha1.ClusterLabel + "=" + f.target.Spec.Cluster
	if f.partitions, err = kube.Partitions.List(ctx, client, selector); err != nil {
		return f, err
	}
	if f.peers, err = kube.Daemons.List(ctx, client, selector); err != nil {
		return f, err
	}
	f.peers = slices.DeleteFunc(f.peers, func(d v1alpha1.Daemon) bool {
		return d.Name == name || !slices.ContainsFunc(d.Spec.Topics, func(theirs v1alpha1.DaemonTopic) bool {
			return slices.ContainsFunc(f.target.Spec.Topics, func(ours v1alpha1.DaemonTopic) bool { return ours.ID == theirs.ID })
		})
	})
	maps.Copy(f.readings, daemons.Read(ctx, client, f.peers))
	f.claims, err = kube.Claims.List(ctx, client, "") // last, to see another replacement as late as possible
	return f, err
}

// Err returns the refusal as an error, if there is one.
func (p *Plan) Err() error {
	if p.Refusal == "" {
		return nil
	}
	return fmt.Errorf("refusing to replace %s: %s. Nothing was changed", p.Daemon, p.Refusal)
}

// Draw shows what would be discarded and what would remain.
func (p *Plan) Draw(page *term.Page) {
	page.Line(term.Strong.Of("Replacing " + p.Daemon + " deletes its pod and " + term.Count(len(p.Claims), "volume")))
	for _, claim := range p.Claims {
		page.Line(term.Text("  persistentvolumeclaim/" + claim))
	}
	page.Line()
	if len(p.Copies) == 0 {
		return
	}
	var lost, safe [][]term.Cell
	for _, c := range p.Copies {
		name := term.Text(fmt.Sprintf("%s-%d", c.Topic, c.Partition))
		if c.Problem != "" {
			lost = append(lost, []term.Cell{name, term.Bad.Of("✘ none: " + c.Problem)})
		} else {
			safe = append(safe, []term.Cell{name, term.Good.Of("✔ " + strings.Join(c.AlsoOn, ", "))})
		}
	}
	page.Table([]string{"PARTITION", "OTHER GOOD COPIES"}, append(lost, safe...))
	page.Line()
}

// Execute deletes the claims and then the pod, which is what lets the claims go. Running it again after a failure
// finishes the job.
func (p *Plan) Execute(ctx context.Context, tell func(string)) error {
	if err := p.Err(); err != nil {
		return err
	}
	for _, claim := range claimsOf(p.Daemon, p.facts.claims) {
		if err := kube.Claims.Delete(ctx, p.client, &claim, nil); err != nil {
			return err
		}
		tell("Deleted persistentvolumeclaim/" + claim.Name)
	}
	pod, err := kube.Pods.Get(ctx, p.client, p.Daemon)
	if err == nil {
		err = p.deletePod(ctx, pod)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting pod %s; run this command again to finish: %w", p.Daemon, err)
	}
	tell("Deleted pod/" + p.Daemon)
	p.Replaced = true
	return nil
}

// deletePod ends by force, since a node that is gone never confirms that its pod has stopped.
func (p *Plan) deletePod(ctx context.Context, pod *corev1.Pod) error {
	if p.facts.readings[p.Daemon].Err == nil {
		if err := kube.Pods.Delete(ctx, p.client, pod, nil); err != nil {
			return err
		}
		// However the wait ends, the deletion below settles it.
		_ = wait.PollUntilContextTimeout(ctx, pollInterval, handoverTimeout, true, func(ctx context.Context) (bool, error) {
			current, err := kube.Pods.Get(ctx, p.client, pod.Name)
			return err == nil && current.UID != pod.UID, err
		})
	}
	return kube.Pods.Delete(ctx, p.client, pod, new(int64(0)))
}

// AwaitRefill returns once the daemon is in sync, on new volumes, for every partition that names it.
func (p *Plan) AwaitRefill(ctx context.Context, timeout time.Duration, tell func(string)) error {
	var last string
	err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(ctx context.Context) (bool, error) {
		progress, done, err := p.refill(ctx)
		if err != nil && ctx.Err() == nil {
			progress = "Cannot see the progress: " + err.Error()
		}
		if progress != last && ctx.Err() == nil {
			last = progress
			tell(progress)
		}
		return done, nil
	})
	if err != nil {
		return fmt.Errorf(`%s has not refilled within %s; the operator carries on, and "kubectl cordwood status" shows how far it is`, p.Daemon, timeout)
	}
	return nil
}

func (p *Plan) refill(ctx context.Context) (progress string, done bool, err error) {
	daemon, err := kube.Daemons.Get(ctx, p.client, p.Daemon)
	if err != nil {
		return "", false, err
	}
	if !daemon.Live() || daemon.Status.PodUID == p.facts.target.Status.PodUID {
		return "Waiting for a new pod and new volumes", false, nil
	}
	partitions, err := kube.Partitions.List(ctx, p.client, v1alpha1.ClusterLabel+"="+daemon.Spec.Cluster)
	if err != nil {
		return "", false, err
	}
	var wanted, filled int
	for _, partition := range partitions {
		if slices.Contains(partition.Spec.Replicas, p.Daemon) {
			wanted++
			if slices.Contains(partition.CaughtUp(), p.Daemon) && hasDirectory(daemon, partition.DirectoryOf(p.Daemon)) {
				filled++
			}
		}
	}
	return fmt.Sprintf("In sync: %d of %s", filled, term.Count(wanted, "partition")), filled == wanted, nil
}
