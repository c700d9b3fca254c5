package handlers

import (
	"maps"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

func (a *API) addPropertyRoutes(namespace, topic *gin.RouterGroup) {
	namespace.GET("/properties", a.showOfNamespace(func(p store.Policies) any { return orNone(p.Properties) }))
	namespace.PUT("/properties", a.inNamespace(a.mergeNamespaceProperties))
	namespace.DELETE("/properties", a.inNamespace(func(r *request, name pulsar.Namespace) error {
		return r.done(a.Directory.EditProperties(r.ctx, name, func(properties map[string]string) { clear(properties) }))
	}))
	namespace.GET("/property/:key", a.inNamespace(a.getNamespaceProperty))
	namespace.PUT("/property/:key/:value", a.inNamespace(func(r *request, name pulsar.Namespace) error {
		return r.done(a.Directory.EditProperties(r.ctx, name, merge(map[string]string{r.param("key"): r.param("value")})))
	}))
	namespace.DELETE("/property/:key", a.inNamespace(a.removeNamespaceProperty))

	topic.PUT("/properties", a.onTopic(a.mergeTopicProperties))
	topic.DELETE("/properties", a.onTopic(a.removeTopicProperty))
	topic.GET("/subscription/:subscription/properties", a.onSubscription(func(r *request, name pulsar.Topic, subscription string) error {
		return r.json(a.Topics.SubscriptionProperties(r.ctx, name, subscription))
	}))
	topic.PUT("/subscription/:subscription/properties", a.onSubscription(a.setSubscriptionProperties))
}

func merge(given map[string]string) func(map[string]string) {
	return func(properties map[string]string) { maps.Copy(properties, given) }
}

// properties reads a body that is a map of them, or nothing.
func (r *request) properties() (map[string]string, error) {
	var given stringMap
	if _, err := r.decode(&given); err != nil {
		return nil, err
	}
	return given.strings()
}

func (a *API) mergeNamespaceProperties(r *request, name pulsar.Namespace) error {
	given, err := r.properties()
	if err != nil {
		return err
	}
	return r.done(a.Directory.EditProperties(r.ctx, name, merge(given)))
}

// getNamespaceProperty answers bare text, and nothing for a missing key, as Pulsar does.
func (a *API) getNamespaceProperty(r *request, name pulsar.Namespace) error {
	namespace, err := a.Directory.Namespace(r.ctx, name)
	if err != nil {
		return err
	}
	return r.bare(namespace.Policies.Properties[r.param("key")], nil)
}

// removeNamespaceProperty answers with the value that it removed.
func (a *API) removeNamespaceProperty(r *request, name pulsar.Namespace) error {
	var removed string
	err := a.Directory.EditProperties(r.ctx, name, func(properties map[string]string) {
		removed = properties[r.param("key")]
		delete(properties, r.param("key"))
	})
	return r.bare(removed, err)
}

func (r *request) bare(text string, err error) error {
	if text == "" {
		return r.empty(http.StatusOK, err)
	}
	return r.text(text, err)
}

func (a *API) mergeTopicProperties(r *request, name pulsar.Topic) error {
	given, err := r.properties()
	if err != nil {
		return err
	}
	return r.done(a.Topics.EditProperties(r.ctx, name, merge(given)))
}

func (a *API) removeTopicProperty(r *request, name pulsar.Topic) error {
	key, given := r.gin.GetQuery("key")
	if !given {
		return pulsar.Refuse(pulsar.Invalid, "The parameter key must name the property to remove")
	}
	return r.done(a.Topics.EditProperties(r.ctx, name, func(properties map[string]string) { delete(properties, key) }))
}

func (a *API) setSubscriptionProperties(r *request, name pulsar.Topic, subscription string) error {
	given, err := r.properties()
	if err != nil {
		return err
	}
	return r.done(a.Topics.SetSubscriptionProperties(r.ctx, name, subscription, given))
}
