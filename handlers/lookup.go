package handlers

import (
	"errors"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/control/directory"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// addLookupRoutes serves what tells where things run. A broker is a replica.
func (a *API) addLookupRoutes(brokers *gin.RouterGroup, f family) {
	brokers.GET("", a.serve(a.listBrokers))
	brokers.GET("/:cluster", a.serve(a.listBrokers))
	brokers.GET("/leaderBroker", a.serve(a.leaderBroker))
	// Owners check their quotas twice a second, so one is under way already.
	brokers.GET("/backlog-quota-check", a.serve(func(r *request) error { return r.done(nil) }))
	// No setting can be changed while the server runs.
	brokers.GET("/configuration", a.serve(func(r *request) error { return r.names(nil, nil) }))
	brokers.GET("/configuration/values", a.serve(func(r *request) error { return r.json(struct{}{}, nil) }))

	kind := "/topic"
	if f == v1 {
		kind = "/destination"
	}
	topic := a.engine.Group("/lookup/v2" + kind + "/persistent" + f.namespace + "/:topic")
	topic.GET("", a.onTopic(a.lookup))
	topic.GET("/bundle", a.onTopic(a.lookupBundle))
}

// listBrokers gives the live replicas, each of which serves every cluster.
func (a *API) listBrokers(r *request) error {
	if cluster := r.param("cluster"); cluster == "internal-configuration" {
		return unservedReason(r)
	} else if cluster != "" {
		if _, err := a.Directory.Cluster(r.ctx, cluster); err != nil {
			return err
		}
	}
	replicas, err := a.Replica.LiveURLs(r.ctx)
	for i, replica := range replicas {
		replicas[i] = brokerID(replica)
	}
	return r.names(replicas, err)
}

func brokerID(replica string) string {
	if parsed, err := url.Parse(replica); err == nil {
		return parsed.Host
	}
	return replica
}

// leaderBroker names the first live replica, so that all give the same answer. None leads the others.
func (a *API) leaderBroker(r *request) error {
	replicas, err := a.Replica.LiveURLs(r.ctx)
	first := append(replicas, a.Replica.URL())[0]
	return r.json(map[string]string{"serviceUrl": first, "brokerId": brokerID(first)}, err)
}

// lookup names a topic's owner, or this replica if it has none. With no binary protocol, every URL is the HTTP one.
func (a *API) lookup(r *request, name pulsar.Topic) error {
	target, err := a.Topics.Locate(r.ctx, name)
	if err == nil && target.Topic != nil {
		_, err = a.Owner.IfLoaded(r.ctx, target.Topic)
	}
	at := a.Replica.URL()
	if elsewhere, ok := errors.AsType[*replica.ElsewhereError](err); ok {
		at = elsewhere.URL
	} else if err != nil {
		return err
	}
	r.warn("brokerUrl is an HTTP URL: pulsub does not speak pulsar://")
	urls := map[string]string{"brokerUrl": at, "httpUrl": at, "nativeUrl": at, "brokerUrlSsl": ""}
	if strings.HasPrefix(at, "https://") {
		urls["brokerUrlTls"], urls["httpUrlTls"], urls["brokerUrlSsl"] = at, at, at
	}
	return r.json(urls, nil)
}

func (a *API) lookupBundle(r *request, name pulsar.Topic) error {
	namespace, err := a.Directory.Namespace(r.ctx, name.Namespace)
	if err != nil {
		return err
	}
	return r.text(directory.BundleOf(namespace.Policies.BundleBoundaries, name), nil)
}
