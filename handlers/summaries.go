package handlers

import (
	"math"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/observe/history"
	"github.com/pulsub/pulsub/internal/observe/summary"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	defaultPage = 50
	maxPage     = 1000
	// maxSearch bounds the text that names or messages are searched for.
	maxSearch = 4096
)

func (a *API) addSummaryRoutes(own *gin.RouterGroup) {
	own.GET("/overview", a.serve(a.overview))
	own.GET("/namespaces", a.serve(a.tree))
	own.GET("/topics", a.serve(a.summaries))
	own.GET("/history", a.serve(a.topicHistory))
	own.GET("/overview/history", a.serve(a.totalHistory))
	own.GET("/messages", a.admitWaiting, a.serve(a.searchMessages))
	own.GET("/rights", a.serve(a.rights))
	own.GET("/policies", a.serve(a.appliedPolicies))
}

func (a *API) sight(r *request) summary.Sight {
	return summary.Sight{Rights: a.Auth.Rights, Caller: r.caller()}
}

func (a *API) overview(r *request) error { return r.json(a.Summaries.Overview(r.ctx, a.sight(r))) }

func (a *API) tree(r *request) error {
	tenants, err := a.Summaries.Tree(r.ctx, a.sight(r))
	return r.json(map[string]any{"tenants": tenants}, err)
}

func (a *API) summaries(r *request) (err error) {
	if err := r.onlyParameters("topic", "tenant", "namespace", "cluster", "kind", "search", "sort", "order", "offset", "limit"); err != nil {
		return err
	}
	q := summary.Query{Tenant: r.gin.Query("tenant"), Namespace: r.gin.Query("namespace"), Cluster: r.gin.Query("cluster"), Sort: r.gin.Query("sort")}
	if slashes := strings.Count(q.Namespace, "/"); q.Namespace != "" && slashes != 1 && slashes != 2 {
		return pulsar.Refuse(pulsar.Invalid, "The parameter namespace must be a full name, such as public/default, not %q", q.Namespace)
	}
	if q.Kind = r.gin.Query("kind"); q.Kind != "" && q.Kind != "pubsub" && q.Kind != "lite" {
		return pulsar.Refuse(pulsar.Invalid, "The parameter kind must be pubsub or lite, not %q", q.Kind)
	}
	if r.gin.Query("topic") != "" {
		topic, err := r.topicParameter()
		if err != nil {
			return err
		}
		q.Name = topic.String()
	}
	switch order := r.gin.Query("order"); strings.ToLower(order) {
	case "", "asc":
	case "desc":
		q.Descending = true
	default:
		return pulsar.Refuse(pulsar.Invalid, "The parameter order must be asc or desc, not %q", order)
	}
	if q.Search, err = r.searchText("search"); err != nil {
		return err
	}
	if q.Offset, err = r.bounded("offset", 0, 0, math.MaxInt32); err != nil {
		return err
	}
	if q.Limit, err = r.bounded("limit", defaultPage, 0, maxPage); err != nil {
		return err
	}
	return r.json(a.Summaries.List(r.ctx, a.sight(r), q))
}

func (a *API) topicHistory(r *request) error {
	topic, err := r.topicParameter()
	if err != nil {
		return err
	}
	period, err := r.period()
	if err != nil {
		return err
	}
	return r.json(a.History.OfTopic(r.ctx, topic, period))
}

func (a *API) totalHistory(r *request) error {
	period, err := r.period()
	if err != nil {
		return err
	}
	return r.json(a.History.OfAll(r.ctx, period))
}

func (r *request) period() (time.Duration, error) {
	seconds, err := r.bounded("seconds", int(time.Hour/time.Second), 1, int(history.Kept/time.Second))
	return time.Duration(seconds) * time.Second, err
}

// bounded reads a whole number from the query.
func (r *request) bounded(name string, unset, least, most int) (int, error) {
	value, err := r.number(name, float64(unset), float64(least), float64(most))
	if err != nil || value != math.Trunc(value) {
		return 0, pulsar.Refuse(pulsar.Invalid, "The parameter %s must be a whole number from %d to %d, not %q", name, least, most, r.gin.Query(name))
	}
	return int(value), nil
}

func (r *request) searchText(name string) (string, error) {
	text := r.gin.Query(name)
	if len(text) > maxSearch {
		return "", pulsar.Refuse(pulsar.Invalid, "The parameter %s is longer than the limit of %d bytes", name, maxSearch)
	}
	return text, nil
}
