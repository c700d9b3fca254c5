package handlers

import (
	"context"
	"errors"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/workers"
	"github.com/pulsub/pulsub/internal/workers/spec"
)

func (a *API) addWorkerRoutes(own *gin.RouterGroup) {
	own.GET("/workers", a.serve(a.listAllWorkers))
	own.GET("/workers/:tenant", a.serve(a.listWorkers))
	worker := own.Group("/workers/:tenant/:name")
	worker.PUT("", a.onWorker(a.putWorker))
	worker.GET("", a.onWorker(a.getWorker))
	worker.DELETE("", a.onWorker(command(a.Workers.Delete)))
	worker.POST("/start", a.onWorker(command(a.Workers.Start)))
	worker.POST("/stop", a.onWorker(command(a.Workers.Stop)))
	worker.POST("/messages", a.callingWorker(a.feedWorker))
	worker.POST("/receive", a.admitWaiting, a.callingWorker(a.receiveFromWorker))
	worker.POST("/commit", a.callingWorker(settleAtWorker(a.Workers.Commit)))
	worker.POST("/rollback", a.callingWorker(settleAtWorker(a.Workers.Rollback)))
	worker.POST("/extend", a.callingWorker(a.extendAtWorker))

	own.GET("/connections", a.serve(a.listConnections))
	own.GET("/connections/:name/topics", a.serve(a.discoverTopics))
	own.GET("/connections/:name/subscriptions", a.serve(a.discoverSubscriptions))
}

func (a *API) onWorker(handle func(*request, workers.Name) error) gin.HandlerFunc {
	return a.serve(func(r *request) error {
		name := workers.Name{Tenant: r.param("tenant"), Name: r.param("name")}
		if err := pulsar.CheckIdentifier("Tenant", name.Tenant); err != nil {
			return err
		}
		if err := pulsar.CheckIdentifier("Worker", name.Name); err != nil {
			return pulsar.Refuse(pulsar.Precondition, "%v; use letters, digits and -=:._", err)
		}
		err := handle(r, name)
		// The replica that passed the request on can take the worker itself, once it hears that it has moved.
		if errors.Is(err, workers.ErrLeaving) && r.gin.GetHeader(client.CallerHeader) != "" {
			return &replica.ElsewhereError{}
		}
		return err
	})
}

// callingWorker is for the routes that move messages, which are not only for the tenant's admins.
func (a *API) callingWorker(handle func(*request, workers.Name) error) gin.HandlerFunc {
	return a.onWorker(func(r *request, name workers.Name) error {
		if err := a.Workers.Admit(r.ctx, name); err != nil {
			return err
		}
		return handle(r, name)
	})
}

func (a *API) listWorkers(r *request) error {
	tenant := r.param("tenant")
	if err := pulsar.CheckIdentifier("Tenant", tenant); err != nil {
		return err
	}
	return r.json(a.Workers.List(r.ctx, tenant))
}

func (a *API) listAllWorkers(r *request) error {
	return r.json(a.Workers.ListAll(r.ctx, func(tenant string) bool { return a.Auth.Administers(r.caller(), tenant) }))
}

// getWorker never answers 304: the status changes under one ETag.
func (a *API) getWorker(r *request, name workers.Name) error {
	worker, err := a.Workers.Get(r.ctx, name)
	if err == nil {
		r.gin.Header("ETag", worker.Status.ETag)
		r.gin.Header("Cache-Control", "no-store")
	}
	return r.json(worker, err)
}

// putWorker answers 204 once the worker is stored and its start has been tried. Its status tells how that went.
func (a *API) putWorker(r *request, name workers.Name) error {
	body, err := r.read(MaxAdminBody)
	if err != nil {
		return err
	}
	wanted, err := spec.ParseWorker(body)
	if err != nil {
		return err
	}
	conditions, err := r.conditions()
	if err != nil {
		return err
	}
	err = a.Workers.Put(r.ctx, name, wanted, &conditions)
	// The replica that is to start a new worker must not take it for someone else's.
	if conditions.NoneMatch == nil {
		r.gin.Request.Header.Del("If-None-Match")
	}
	if conditions.Match != nil {
		r.gin.Request.Header["If-Match"] = conditions.Match
	}
	return r.done(err)
}

func (r *request) conditions() (workers.Conditions, error) {
	match, matchErr := workers.ParseTags("If-Match", r.gin.Request.Header.Values("If-Match"))
	noneMatch, noneMatchErr := workers.ParseTags("If-None-Match", r.gin.Request.Header.Values("If-None-Match"))
	return workers.Conditions{Match: match, NoneMatch: noneMatch}, errors.Join(matchErr, noneMatchErr)
}

// command serves start, stop and DELETE.
func command(act func(context.Context, workers.Name, workers.Conditions) error) func(*request, workers.Name) error {
	return func(r *request, name workers.Name) error {
		conditions, err := r.conditions()
		if err != nil {
			return err
		}
		return r.done(act(r.ctx, name, conditions))
	}
}

func (a *API) listConnections(r *request) error { return r.json(a.Reach.Connections(), nil) }

func (a *API) discoverTopics(r *request) error {
	connection, err := a.Reach.Connection(r.param("name"))
	if err != nil {
		return err
	}
	return r.names(connection.Topics(r.ctx, r.gin.Query("project")))
}

type discoveredSubscription struct {
	Name            string `json:"name"`
	Topic           string `json:"topic"`
	DeadlineSeconds int    `json:"deadlineSeconds"`
}

// discoverSubscriptions leaves out push subscriptions, which no worker can read.
func (a *API) discoverSubscriptions(r *request) error {
	connection, err := a.Reach.Connection(r.param("name"))
	if err != nil {
		return err
	}
	infos, err := connection.Subscriptions(r.ctx, r.gin.Query("project"))
	found := make([]discoveredSubscription, len(infos))
	for i, info := range infos {
		found[i] = discoveredSubscription{Name: info.Path, Topic: info.Topic, DeadlineSeconds: int(info.Deadline.Seconds())}
	}
	return r.json(found, err)
}
