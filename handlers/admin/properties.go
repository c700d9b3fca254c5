package admin

import (
	"maps"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

func (a *routes) addPropertyRoutes(namespace, topic *gin.RouterGroup) {
	namespace.GET("/properties", a.showOfNamespace(func(p store.Policies) any { return orNone(p.Properties) }))
	namespace.PUT("/properties", a.InNamespace(rest.DoesWith(parseMerge, a.Directory.EditProperties)))
	namespace.DELETE("/properties", a.InNamespace(func(r *rest.Request, name pulsar.Namespace) error {
		return r.Done(a.Directory.EditProperties(r.Ctx, name, func(properties map[string]string) { clear(properties) }))
	}))
	namespace.GET("/property/:key", a.InNamespace(a.getNamespaceProperty))
	namespace.PUT("/property/:key/:value", a.InNamespace(func(r *rest.Request, name pulsar.Namespace) error {
		return r.Done(a.Directory.EditProperties(r.Ctx, name, merge(map[string]string{r.Param("key"): r.Param("value")})))
	}))
	namespace.DELETE("/property/:key", a.InNamespace(a.removeNamespaceProperty))

	topic.PUT("/properties", a.OnTopic(rest.DoesWith(parseMerge, a.Topics.EditProperties)))
	topic.DELETE("/properties", a.OnTopic(a.removeTopicProperty))
	topic.GET("/subscription/:subscription/properties", a.OnSubscription(func(r *rest.Request, name pulsar.Topic, subscription string) error {
		return r.JSON(a.Topics.SubscriptionProperties(r.Ctx, name, subscription))
	}))
	topic.PUT("/subscription/:subscription/properties", a.OnSubscription(rest.DoesOnSubscription(parseProperties, a.Topics.SetSubscriptionProperties)))
}

func merge(given map[string]string) func(map[string]string) {
	return func(properties map[string]string) { maps.Copy(properties, given) }
}

// parseProperties reads a body that is a map of them, or nothing.
func parseProperties(r *rest.Request) (map[string]string, error) {
	var given rest.StringMap
	if _, err := r.Decode(&given); err != nil {
		return nil, err
	}
	return given.Strings()
}

// parseMerge gives the edit that adds the properties in the body.
func parseMerge(r *rest.Request) (func(map[string]string), error) {
	given, err := parseProperties(r)
	return merge(given), err
}

// getNamespaceProperty answers bare text, and nothing for a missing key, as Pulsar does.
func (a *routes) getNamespaceProperty(r *rest.Request, name pulsar.Namespace) error {
	namespace, err := a.Directory.Namespace(r.Ctx, name)
	if err != nil {
		return err
	}
	return sendBare(r, namespace.Policies.Properties[r.Param("key")], nil)
}

// removeNamespaceProperty answers with the value that it removed.
func (a *routes) removeNamespaceProperty(r *rest.Request, name pulsar.Namespace) error {
	var removed string
	err := a.Directory.EditProperties(r.Ctx, name, func(properties map[string]string) {
		removed = properties[r.Param("key")]
		delete(properties, r.Param("key"))
	})
	return sendBare(r, removed, err)
}

func sendBare(r *rest.Request, text string, err error) error {
	if text == "" {
		return r.Empty(http.StatusOK, err)
	}
	return r.Text(text, err)
}

func (a *routes) removeTopicProperty(r *rest.Request, name pulsar.Topic) error {
	key, given := r.Gin.GetQuery("key")
	if !given {
		return pulsar.Refuse(pulsar.Invalid, "The parameter key must name the property to remove")
	}
	return r.Done(a.Topics.EditProperties(r.Ctx, name, func(properties map[string]string) { delete(properties, key) }))
}
