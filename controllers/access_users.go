package controllers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/health"
	"github.com/cordwood-io/cordwood/controllers/internal/logins"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
	"github.com/cordwood-io/cordwood/internal/secrets"
)

// pluginLogin is a name that no TopicUser can have.
const pluginLogin = "cordwood:plugin"

func allGrants() []v1alpha1.Grant {
	all := []v1alpha1.Operation{"All"}
	return []v1alpha1.Grant{
		{Resource: v1alpha1.GrantResource{Type: v1alpha1.ResourceTopic, Name: "*"}, Operations: all},
		{Resource: v1alpha1.GrantResource{Type: v1alpha1.ResourceGroup, Name: "*"}, Operations: all},
		{Resource: v1alpha1.GrantResource{Type: v1alpha1.ResourceCluster}, Operations: all},
	}
}

// admitUsers writes each login's Secret and gathers the verifiers. Its error is the plugin's; a user's goes to outcomes.
func (p *accessPass) admitUsers(ctx context.Context) error {
	set := logins.NewSet(p.next.SaltKey, p.verifiers[p.ObjectKey])
	password, err := p.writeLogin(ctx, p.child(secrets.PluginName(p.Name)), pluginLogin, "")
	err = p.admit(set, pluginLogin, password, allGrants(), err)
	for _, user := range p.users {
		p.outcomes[user.Name] = p.admitUser(ctx, set, user)
	}
	p.next.Users, p.verifiers[p.ObjectKey] = set.Users, set.Memo
	return err
}

func (p *accessPass) admitUser(ctx context.Context, set *logins.Set, user *v1alpha1.TopicUser) error {
	// The edit that cannot be read may have been meant to take a right away.
	if user.Unreadable != "" {
		return stall("InvalidSpec", "%s. The user cannot log in", user.Unreadable)
	}
	secret := child{
		namespace: user.Namespace, name: user.Name, labels: specs.UserLabels(user),
		owner: metav1.NewControllerRef(user, v1alpha1.GroupVersion.WithKind("TopicUser")),
		mayAdopt: func(_ context.Context, orphan client.Object) error {
			if metav1.GetControllerOfNoCopy(orphan) != nil {
				return wait("WaitingForDeletion", "Waiting for %s to be deleted with its earlier owner", describe(orphan))
			}
			return nil
		},
	}
	given, givenErr := p.givenPassword(ctx, user.Spec.PasswordFrom)
	if givenErr != nil {
		// The last password stays, if there is one, but none is made up.
		if last, err := find[corev1.Secret](ctx, p, user.Namespace, user.Name); last == nil || len(last.Data[secrets.PasswordKey]) == 0 {
			return cmp.Or(err, givenErr)
		}
	}
	password, err := p.writeLogin(ctx, secret, user.Name, given)
	if err := cmp.Or(p.admit(set, user.Name, password, user.Spec.Grants, err), givenErr); err != nil {
		return err
	}
	if _, found := specs.LoginListener(p.next.Listeners); !found {
		return stall("NoLoginListener", "No listener of TopicCluster %s has authentication: SCRAM, so no grant has any effect", p.Name)
	}
	return nil
}

// admit adds a login whose Secret was written with the result written. A passing failure cuts off no client: its
// last password stays, with its present grants.
func (p *accessPass) admit(set *logins.Set, name, password string, grants []v1alpha1.Grant, written error) error {
	_, halted := errors.AsType[*halt](written)
	last, known := p.last.Users[name]
	var err error
	switch {
	case written == nil:
		err = set.Add(name, password, grants)
	case known && !halted && !apierrors.IsForbidden(written) && !apierrors.IsInvalid(written):
		err = set.Keep(name, last.Verifiers, grants)
	}
	if errors.Is(err, logins.ErrFull) {
		return stall("TooManyUsers", "The user cannot log in, because %v", err)
	}
	return cmp.Or(written, err)
}

// givenPassword returns nothing for a user whose password the operator makes.
func (p *accessPass) givenPassword(ctx context.Context, from *v1alpha1.SecretKey) (string, error) {
	if from == nil {
		return "", nil
	}
	secret, err := find[corev1.Secret](ctx, p.live, p.Namespace, from.Name)
	if err != nil {
		return "", fmt.Errorf("read Secret %s: %w", from.Name, err)
	}
	if secret == nil {
		return "", wait("WaitingForPassword", "Waiting for Secret %s of spec.passwordFrom. The last password, if any, stays", from.Name)
	}
	key := cmp.Or(from.Key, secrets.PasswordKey)
	value, present := secret.Data[key]
	err = secrets.CheckPassword(string(value))
	switch {
	case secret.Labels[v1alpha1.ClusterLabel] != "":
		err = errors.New("that Secret is the operator's")
	case !present:
		err = errors.New("there is no such key")
	case err == nil:
		return string(value), nil
	}
	return "", stall("InvalidPassword", "Key %s of Secret %s is no usable password: %v. The last password, if any, stays", key, from.Name, err)
}

// writeLogin keeps a client's Secret, and returns its password: the given one, or else the one that it has, or else
// a new one.
func (p *accessPass) writeLogin(ctx context.Context, c child, name, given string) (string, error) {
	listener, _ := specs.LoginListener(p.next.Listeners)
	login := secrets.Client{Bootstrap: specs.Bootstrap(p.Namespace, p.Name, listener.Port), Listener: listener, Username: name, CA: p.next.CA}
	// A Secret that had only its labels put back has not been shaped.
	shapeErr := errStale
	_, err := ensure(ctx, p.kube, c, func(secret *corev1.Secret) {
		if login.Password = cmp.Or(given, string(secret.Data[secrets.PasswordKey])); secrets.CheckPassword(login.Password) != nil {
			login.Password = rand.Text()
		}
		secret.Data, shapeErr = login.Data()
	})
	return login.Password, cmp.Or(err, shapeErr)
}

// reportUsers writes each user's status. shared is what kept the daemons from hearing of any of them.
func (p *accessPass) reportUsers(ctx context.Context, shared error) []error {
	var failures []error
	for _, user := range p.users {
		outcome := cmp.Or(shared, p.outcomes[user.Name])
		if failures = append(failures, p.outcomes[user.Name]); !isStale(outcome) {
			failures = append(failures, p.reportUser(ctx, user, outcome))
		}
	}
	return failures
}

func (p *accessPass) reportUser(ctx context.Context, user *v1alpha1.TopicUser, outcome error) error {
	var stalled, working health.Note
	if outcome != nil {
		if note, needsPerson := noteOf(outcome); needsPerson {
			stalled = note
		} else {
			working = note
		}
	}
	conditions := health.NewConditions(user.Status.Conditions, user.Generation, p.now())
	conditions.Summarize(health.Notef("Published", "Secret %s holds all that a client needs", user.Name), cmp.Or(stalled, working), working, stalled)
	after := user.DeepCopy()
	after.Status = v1alpha1.TopicUserStatus{ObservedGeneration: user.Generation, Conditions: conditions.List}
	if len(p.next.Listeners) > 0 {
		if listener, found := specs.LoginListener(p.next.Listeners); found {
			after.Status.Bootstrap = specs.Bootstrap(p.Namespace, p.Name, listener.Port)
		}
	}
	if equality.Semantic.DeepEqual(user.Status, after.Status) {
		return nil
	}
	if err := p.Status().Patch(ctx, after, client.MergeFromWithOptions(user, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("write the status of %s: %w", describe(user), err)
	}
	p.announceChanges(ctx, after, user.Status.Conditions, after.Status.Conditions)
	return nil
}
