package handlers

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"
	"golang.org/x/sync/semaphore"

	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// maxClientText bounds what statistics keep of a header.
const maxClientText = 256

// request is one call of a route.
type request struct {
	gin *gin.Context
	ctx context.Context
	// body is kept once it is read, since the request may have to go on to another replica.
	body     []byte
	bodyRead bool
	admitted *admittedBody
	// bodies is the budget for a body that no handler has admitted.
	bodies *semaphore.Weighted
}

func (a *API) inNamespace(handle func(*request, pulsar.Namespace) error) gin.HandlerFunc {
	return a.serve(func(r *request) error {
		namespace, err := r.namespace()
		if err != nil {
			return err
		}
		return handle(r, namespace)
	})
}

func (a *API) onTopic(handle func(*request, pulsar.Topic) error) gin.HandlerFunc {
	return a.serve(func(r *request) error {
		topic, err := r.topic()
		if err != nil {
			return err
		}
		return handle(r, topic)
	})
}

func (a *API) onSubscription(handle func(*request, pulsar.Topic, string) error) gin.HandlerFunc {
	return a.onTopic(func(r *request, topic pulsar.Topic) error {
		name, err := r.subscription()
		if err != nil {
			return err
		}
		return handle(r, topic, name)
	})
}

func (r *request) subscription() (string, error) {
	// Pulsar's clients encode the name twice. One that curl encoded once, such as 100%25, is taken as it is.
	name := r.param("subscription")
	if twice, err := url.QueryUnescape(name); err == nil {
		name = twice
	}
	return name, pulsar.CheckSubscriptionName(name)
}

// param is a path segment, percent-decoded once.
func (r *request) param(name string) string {
	decoded, _ := url.PathUnescape(r.gin.Param(name)) // net/http has refused a path with a bad escape.
	return decoded
}

func (r *request) namespace() (pulsar.Namespace, error) {
	cluster, isV1 := r.gin.Params.Get("cluster")
	if isV1 && cluster == "" {
		return pulsar.Namespace{}, pulsar.Refuse(pulsar.Precondition, "Namespace name is not valid")
	}
	return pulsar.NewNamespace(r.param("tenant"), r.param("cluster"), r.param("namespace"))
}

func (r *request) topic() (pulsar.Topic, error) {
	namespace, err := r.namespace()
	if err != nil {
		return pulsar.Topic{}, err
	}
	// Pulsar decodes a local name in form style, where + is a space.
	local, err := url.QueryUnescape(r.gin.Param("topic"))
	if err != nil {
		return pulsar.Topic{}, pulsar.Refuse(pulsar.Precondition, "Topic name is not valid: %v", err)
	}
	return pulsar.NewTopic(namespace, local)
}

// flag reads a boolean query parameter. Pulsar takes any word but true for false; pulsub refuses a typo.
func (r *request) flag(name string, unset bool) (bool, error) {
	if r.gin.Request.URL.RawQuery == "" {
		return unset, nil
	}
	switch text := r.gin.Query(name); strings.ToLower(text) {
	case "":
		return unset, nil
	case "true":
		return true, nil
	case "false":
		return false, nil
	default:
		return false, pulsar.Refuse(pulsar.Invalid, "The parameter %s must be true or false, not %q", name, text)
	}
}

// onlyParameters keeps a misspelt filter from passing for none.
func (r *request) onlyParameters(known ...string) error {
	for name := range r.gin.Request.URL.Query() {
		if !slices.Contains(known, name) {
			return pulsar.Refuse(pulsar.Invalid, "There is no parameter %q: choose among %s", shorten([]byte(name)), strings.Join(known, ", "))
		}
	}
	return nil
}

// number reads a query parameter within bounds.
func (r *request) number(name string, unset, least, most float64) (float64, error) {
	text := r.gin.Query(name)
	if text == "" {
		return unset, nil
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !(least <= value && value <= most) {
		return 0, pulsar.Refuse(pulsar.Invalid, "The parameter %s must be a number from %g to %g, not %q", name, least, most, text)
	}
	return value, nil
}

// client tells callers apart by name and host. The port changes with each curl.
func (r *request) client(name string) pulsar.Client {
	agent := r.gin.Request.UserAgent()
	return pulsar.Client{
		Name: name, Address: "/" + r.address(), Version: agent[:min(len(agent), maxClientText)], Tenant: r.gin.GetHeader(client.TenantHeader),
	}
}

// producer is the client that publishes under the name it gave, or else is shown under a default.
func (r *request) producer(given, byDefault string) pulsar.Client {
	producer := r.client(cmp.Or(given, byDefault))
	producer.Named = given != "" && r.gin.GetHeader(client.UnnamedHeader) == ""
	return producer
}

// address is the caller's host, also if another replica has passed the request on.
func (r *request) address() string {
	if forwarded := r.gin.GetHeader(client.CallerHeader); net.ParseIP(forwarded) != nil {
		return forwarded
	}
	address, _, _ := net.SplitHostPort(r.gin.Request.RemoteAddr)
	return address
}
