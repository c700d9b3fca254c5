// Package handlers serves Pulsar's admin REST API and pulsub's own routes. A handler parses, calls one
// domain method and renders; Pulsar's two route families share them.
package handlers

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/pulsub/pulsub/internal/admin/move"
	"github.com/pulsub/pulsub/internal/admin/namespaces"
	"github.com/pulsub/pulsub/internal/admin/recovery"
	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/control/directory"
	"github.com/pulsub/pulsub/internal/control/peer"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/internal/observe/health"
	"github.com/pulsub/pulsub/internal/observe/history"
	"github.com/pulsub/pulsub/internal/observe/metrics"
	"github.com/pulsub/pulsub/internal/observe/summary"
	"github.com/pulsub/pulsub/internal/session"
	"github.com/pulsub/pulsub/internal/session/ranges"
	"github.com/pulsub/pulsub/internal/session/search"
	"github.com/pulsub/pulsub/internal/workers"
)

// Config is what the routes call.
type Config struct {
	Auth       *auth.Authority
	Catalog    *catalog.Catalog
	Replica    *replica.Replica
	Peers      *peer.Network
	Directory  *directory.Directory
	Topics     *topics.Service
	Owner      *owner.Owner
	Namespaces *namespaces.Service
	Sessions   *session.Service
	Ranges     *ranges.Ranges
	Workers    *workers.Supervisor
	Reach      *workers.Reach
	Moves      *move.Service
	Recovery   *recovery.Service
	Health     *health.Checker
	Metrics    *metrics.Metrics
	Summaries  *summary.Service
	History    *history.Recorder
	Searcher   *search.Searcher
	// MaxWaiting bounds the requests that may wait for messages.
	MaxWaiting int
	Sites      Sites
	// These are the server's flags of the same names.
	Cluster                            string
	MaxPartitions                      int
	Retention                          time.Duration
	ClampRetention, AllowForcedDeletes bool
	Logger                             *slog.Logger
}

// API is the HTTP handler.
type API struct {
	Config
	engine *gin.Engine
	// bodies is the budget of all requests but publishes.
	bodies    *semaphore.Weighted
	waiters   atomic.Int64
	rules     ruleSet
	outageLog *rate.Limiter
	sockets   sockets
	// waiting ends when the server stops.
	waiting    context.Context
	endWaiting context.CancelFunc
}

// New builds the routes.
func New(config Config) *API {
	gin.SetMode(gin.ReleaseMode)
	a := &API{
		Config: config, engine: gin.New(),
		bodies: semaphore.NewWeighted(maxAdminBodies), outageLog: rate.NewLimiter(1, 10),
	}
	a.waiting, a.endWaiting = context.WithCancel(context.Background())
	// Each kind of name has its own decoding, so routing has to leave the path escaped.
	a.engine.UseEscapedPath, a.engine.UnescapePathValues = true, false
	a.engine.RedirectTrailingSlash, a.engine.HandleMethodNotAllowed = false, true
	a.engine.Use(a.countRequest, a.guard)
	a.engine.NoRoute(a.serve(noRoute))
	a.engine.NoMethod(a.serve(noMethod))
	a.addRoutes()
	a.rules = ruleTable().spelledOut(a.engine.Routes())
	return a
}

// ServeHTTP ignores a trailing slash, as Pulsar does.
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if trimmed, cut := strings.CutSuffix(r.URL.Path, "/"); cut && trimmed != "" {
		if escaped, isSlash := strings.CutSuffix(r.URL.EscapedPath(), "/"); isSlash {
			r.URL.Path, r.URL.RawPath = trimmed, escaped
		}
	}
	limitBodyTime(w, r, bodyTimeout)
	if file, found := consoleFile(r); found {
		serveConsole(w, r, file)
		return
	}
	a.engine.ServeHTTP(w, r)
}

// Routes lists what is served, as "METHOD /path/:parameter".
func (a *API) Routes() []string {
	var routes []string
	for _, route := range a.engine.Routes() {
		routes = append(routes, route.Method+" "+route.Path)
	}
	return routes
}

// Close ends the sockets, which net/http's shutdown does not know of.
func (a *API) Close(ctx context.Context) error {
	a.closeSockets(ctx)
	return nil
}

// family is one of Pulsar's two sets of routes.
type family struct{ prefix, tenants, namespace, topicList string }

var (
	v1 = family{prefix: "/admin", tenants: "/properties", namespace: "/:tenant/:cluster/:namespace", topicList: "/destinations"}
	v2 = family{prefix: "/admin/v2", tenants: "/tenants", namespace: "/:tenant/:namespace", topicList: "/topics"}
)

func (a *API) addRoutes() {
	for _, f := range []family{v1, v2} {
		admin := a.engine.Group(f.prefix)
		a.addBrokerRoutes(admin.Group("/brokers"))
		a.addClusterRoutes(admin.Group("/clusters"))
		a.addTenantRoutes(admin.Group(f.tenants))
		a.addNamespaceRoutes(admin.Group("/namespaces"), f)
		a.addTopicRoutes(admin.Group("/persistent" + f.namespace))
		a.addSettingsRoutes(admin, f)
		a.addNamespaceCommands(admin.Group("/namespaces" + f.namespace))
		a.addLookupRoutes(admin.Group("/brokers"), f)
		// Clients ask the other domain too whenever they list.
		admin.GET("/non-persistent"+f.namespace, a.inNamespace(a.listNothing))
		admin.GET("/non-persistent"+f.namespace+"/partitioned", a.inNamespace(a.listNothing))
	}
	a.engine.GET("/admin/namespaces/:tenant/:cluster", a.serve(a.listNamespaces))
	a.engine.PUT("/admin/namespaces"+v1.namespace+"/policy", a.inNamespace(a.createNamespaceWithPolicies))

	producer := a.engine.Group("/topics/persistent" + v2.namespace + "/:topic")
	producer.POST("", a.onTopic(a.publish))
	producer.POST("/partitions/:partition", a.onTopic(a.publish))

	a.addSocketRoutes()
	a.addMoveRoutes(a.engine.Group("/pulsub/v1/moves"))
	a.addRecoveryRoutes(a.engine.Group("/pulsub/v1/recovery"))
	a.addWorkerRoutes(a.engine.Group("/pulsub/v1"))
	a.addRangeRoutes(a.engine.Group("/pulsub/v1/ranges"))
	a.addIngestRoutes(a.engine.Group("/pulsub/v1/ingest"))
	a.engine.POST("/pulsub/v1/presence", a.serve(a.presence))
	a.engine.POST("/pulsub/v1/autoTopicCreation", a.serve(a.autoCreateTopic))
	a.engine.GET("/pulsub/v1/resources", a.serve(a.resources))
	a.engine.GET("/pulsub/v1/whoami", a.serve(a.whoami))
	a.engine.GET("/metrics", a.serve(a.metrics))
	a.addSummaryRoutes(a.engine.Group("/pulsub/v1"))
	a.addLiteRoutes(a.engine.Group("/pulsub/v1"))
	a.engine.GET("/pulsub/v1/openapi.json", a.serve(openAPI))
}

func (a *API) addBrokerRoutes(brokers *gin.RouterGroup) {
	brokers.GET("/health", a.serve(a.healthy))
	brokers.GET("/ready", a.serve(a.ready))
	brokers.GET("/version", a.serve(brokerVersion))
	brokers.GET("/configuration/runtime", a.serve(a.runtimeConfiguration))
}

func (a *API) addClusterRoutes(clusters *gin.RouterGroup) {
	clusters.GET("", a.serve(a.listClusters))
	clusters.GET("/:cluster", a.serve(a.getCluster))
	clusters.PUT("/:cluster", a.serve(putCluster(a.Directory.CreateCluster)))
	clusters.POST("/:cluster", a.serve(putCluster(a.Directory.UpdateCluster)))
	clusters.DELETE("/:cluster", a.serve(a.deleteCluster))
	clusters.GET("/:cluster/peers", a.serve(a.getPeers))
	clusters.POST("/:cluster/peers", a.serve(a.setPeers))
}

func (a *API) addTenantRoutes(tenants *gin.RouterGroup) {
	tenants.GET("", a.serve(a.listTenants))
	tenants.GET("/:tenant", a.serve(a.getTenant))
	tenants.PUT("/:tenant", a.serve(a.putTenant(a.Directory.CreateTenant)))
	tenants.POST("/:tenant", a.serve(a.putTenant(a.Directory.UpdateTenant)))
	tenants.DELETE("/:tenant", a.serve(a.deleteTenant))
}

func (a *API) addNamespaceRoutes(namespaces *gin.RouterGroup, f family) {
	namespaces.GET("/:tenant", a.serve(a.listNamespaces))
	namespace := namespaces.Group(f.namespace)
	namespace.GET("", a.inNamespace(a.getNamespace))
	namespace.PUT("", a.inNamespace(a.createNamespace))
	namespace.DELETE("", a.inNamespace(a.deleteNamespace))
	namespace.GET(f.topicList, a.inNamespace(a.listNamespaceTopics))
	namespace.GET("/replication", a.inNamespace(a.getReplication))
	namespace.POST("/replication", a.inNamespace(a.setReplication))
}

func (a *API) addTopicRoutes(namespace *gin.RouterGroup) {
	namespace.GET("", a.inNamespace(a.listTopics))
	namespace.GET("/partitioned", a.inNamespace(a.listPartitioned))

	topic := namespace.Group("/:topic")
	topic.PUT("", a.onTopic(a.createTopic))
	topic.DELETE("", a.onTopic(deleteTopic(a.Topics.Delete)))
	topic.GET("/partitions", a.onTopic(a.getMetadata))
	topic.PUT("/partitions", a.onTopic(a.createPartitioned))
	topic.POST("/partitions", a.onTopic(a.growTopic))
	topic.DELETE("/partitions", a.onTopic(deleteTopic(a.Topics.DeletePartitioned)))
	topic.POST("/createMissedPartitions", a.onTopic(a.createMissedPartitions))
	topic.GET("/properties", a.onTopic(a.getProperties))
	topic.GET("/stats", a.onTopic(a.stats(owner.Report{})))
	topic.GET("/internalStats", a.onTopic(a.stats(owner.Report{Internal: true})))
	topic.GET("/partitioned-stats", a.onTopic(a.stats(owner.Report{Partitioned: true})))
	topic.GET("/partitioned-internalStats", a.onTopic(a.stats(owner.Report{Partitioned: true, Internal: true})))
	topic.GET("/subscriptions", a.onTopic(a.listSubscriptions))
	topic.POST("/messages", a.onTopic(a.publish))

	subscription := topic.Group("/subscription/:subscription")
	subscription.PUT("", a.onSubscription(a.createSubscription))
	subscription.DELETE("", a.onSubscription(a.deleteSubscription))
	subscription.POST("/receive", a.admitWaiting, a.onSubscription(a.receive))
	subscription.POST("/commit", a.onSubscription(settle(a.Sessions.Commit)))
	subscription.POST("/rollback", a.onSubscription(settle(a.Sessions.Rollback)))
	subscription.POST("/extend", a.onSubscription(a.extend))
	a.addCursorRoutes(topic, subscription)
}
