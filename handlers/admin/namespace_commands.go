package admin

import (
	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// addNamespaceCommands serves what acts on all of a namespace's topics, on whichever replicas own them.
func (a *routes) addNamespaceCommands(namespace *gin.RouterGroup) {
	namespace.GET("/bundles", a.showOfNamespace(func(p store.Policies) any { return bundlesOf(p) }))
	namespace.PUT("/unload", a.InNamespace(rest.Does(a.Namespaces.UnloadAll)))
	namespace.POST("/clearBacklog", a.InNamespace(func(r *rest.Request, name pulsar.Namespace) error {
		return r.Done(a.Namespaces.ClearBacklogs(r.Ctx, name, ""))
	}))
	namespace.POST("/clearBacklog/:subscription", a.InNamespace(rest.DoesWith((*rest.Request).Subscription, a.Namespaces.ClearBacklogs)))
	namespace.POST("/unsubscribe/:subscription", a.InNamespace(rest.DoesWith((*rest.Request).Subscription, a.Namespaces.UnsubscribeAll)))
}

// forced tells whether a delete is to take all topics along. As in Pulsar, the server must allow that.
func (a *routes) forced(r *rest.Request, refusal error) (bool, error) {
	force, err := r.Flag("force", false)
	if err == nil && force && !a.AllowForcedDeletes {
		r.Warn("Start pulsub with --allow-forced-deletes to allow this")
		err = refusal
	}
	return force, err
}
