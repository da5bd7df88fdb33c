// Package kube is the plugin's only way out: requests to the Kubernetes API server, and connections to pods through it.
package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/version"
)

const defaultTimeout = 30 * time.Second

// Client reaches one namespace.
type Client struct {
	Namespace string // empty: lists span all namespaces

	config *rest.Config
	rest   *rest.RESTClient
}

// New returns a client. The config's timeout applies to each request, and never to a connection to a pod.
func New(config *rest.Config, namespace string) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "kubectl-cordwood/" + version.String()
	config.QPS = -1
	requests := dynamic.ConfigFor(config)
	requests.AcceptContentTypes = "application/json"
	if requests.Timeout == 0 {
		requests.Timeout = defaultTimeout
	}
	client, err := rest.UnversionedRESTClientFor(requests)
	if err != nil {
		return nil, err
	}
	config.Timeout = 0
	return &Client{Namespace: namespace, config: config, rest: client}, nil
}

// Kind is a kind of object, of Go type T.
type Kind[T any] struct{ root, plural string }

const (
	coreRoot     = "/api/v1"
	cordwoodRoot = "/apis/cordwood.io/v1alpha1"
)

// The kinds that the plugin uses.
var (
	Topics     = Kind[v1alpha1.Topic]{cordwoodRoot, "topics"}
	Users      = Kind[v1alpha1.TopicUser]{cordwoodRoot, "topicusers"}
	Partitions = Kind[v1alpha1.Partition]{cordwoodRoot, "partitions"}
	Daemons    = Kind[v1alpha1.Daemon]{cordwoodRoot, "daemons"}
	Pods       = Kind[corev1.Pod]{coreRoot, "pods"}
	Secrets    = Kind[corev1.Secret]{coreRoot, "secrets"}
	Claims     = Kind[corev1.PersistentVolumeClaim]{coreRoot, "persistentvolumeclaims"}
)

func (k Kind[T]) request(c *Client, verb string) *rest.Request {
	return c.rest.Verb(verb).AbsPath(k.root).NamespaceIfScoped(c.Namespace, c.Namespace != "").Resource(k.plural)
}

// Get reads one object.
func (k Kind[T]) Get(ctx context.Context, c *Client, name string) (*T, error) {
	var object T
	if err := read(ctx, k.request(c, "GET").Name(name), &object); err != nil {
		return nil, err
	}
	return &object, nil
}

// List reads the objects that match a label selector, which may be empty.
func (k Kind[T]) List(ctx context.Context, c *Client, selector string) ([]T, error) {
	var list struct {
		Items []T `json:"items"`
	}
	err := read(ctx, k.request(c, "GET").Param("labelSelector", selector), &list)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("this cluster does not know %s; is Cordwood installed in it? %w", k.plural, err)
	}
	return list.Items, err
}

// Delete deletes exactly this object, never a later one of its name. One that is gone already is no error. A nil grace
// period means the object's own.
func (k Kind[T]) Delete(ctx context.Context, c *Client, object metav1.Object, graceSeconds *int64) error {
	options, err := json.Marshal(metav1.DeleteOptions{
		TypeMeta:           metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		GracePeriodSeconds: graceSeconds,
		Preconditions:      metav1.NewUIDPreconditions(string(object.GetUID())),
	})
	if err != nil {
		return err
	}
	err = k.request(c, "DELETE").Name(object.GetName()).SetHeader("Content-Type", "application/json").Body(options).Do(ctx).Error()
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

func read(ctx context.Context, request *rest.Request, into any) error {
	result := request.Do(ctx)
	if err := result.Error(); err != nil { // unlike Raw, this carries the server's own message
		return err
	}
	body, err := result.Raw()
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
