package handlers

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// addNamespaceCommands serves what acts on all of a namespace's topics, on whichever replicas own them.
func (a *API) addNamespaceCommands(namespace *gin.RouterGroup) {
	namespace.GET("/bundles", a.showOfNamespace(func(p store.Policies) any { return bundlesOf(p) }))
	namespace.PUT("/unload", a.inNamespace(func(r *request, name pulsar.Namespace) error {
		return r.done(a.Namespaces.UnloadAll(r.ctx, name))
	}))
	namespace.POST("/clearBacklog", a.inNamespace(func(r *request, name pulsar.Namespace) error {
		return r.done(a.Namespaces.ClearBacklogs(r.ctx, name, ""))
	}))
	namespace.POST("/clearBacklog/:subscription", a.inNamespace(onEverySubscription(a.Namespaces.ClearBacklogs)))
	namespace.POST("/unsubscribe/:subscription", a.inNamespace(onEverySubscription(a.Namespaces.UnsubscribeAll)))
}

func onEverySubscription(act func(context.Context, pulsar.Namespace, string) error) func(*request, pulsar.Namespace) error {
	return func(r *request, name pulsar.Namespace) error {
		subscription, err := r.subscription()
		if err != nil {
			return err
		}
		return r.done(act(r.ctx, name, subscription))
	}
}

// forced tells whether a delete is to take all topics along. As in Pulsar, the server must allow that.
func (a *API) forced(r *request, refusal error) (bool, error) {
	force, err := r.flag("force", false)
	if err == nil && force && !a.AllowForcedDeletes {
		r.warn("Start pulsub with --allow-forced-deletes to allow this")
		err = refusal
	}
	return force, err
}
