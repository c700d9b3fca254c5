// Package server puts pulsub's parts together, starts them in order, and stops them in reverse.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pulsub/pulsub/handlers"
	"github.com/pulsub/pulsub/handlers/admin"
	"github.com/pulsub/pulsub/handlers/data"
	"github.com/pulsub/pulsub/handlers/own"
	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/admin/move"
	"github.com/pulsub/pulsub/internal/admin/namespaces"
	"github.com/pulsub/pulsub/internal/admin/recovery"
	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/app/config"
	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/lite"
	"github.com/pulsub/pulsub/internal/backend/native"
	"github.com/pulsub/pulsub/internal/base/certs"
	"github.com/pulsub/pulsub/internal/broker/dispatch"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/control/clusters"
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
	"github.com/pulsub/pulsub/store"
)

const (
	// standInProject is the project of the embedded service and of emulators, unless one is given.
	standInProject = "local"
	reconcileEvery = 5 * time.Second
	// suspectAfter is the silence of all replicas in which someone could have put back a copy of the database's files.
	suspectAfter = 3 * time.Second
	// maxHeaderBytes holds a path whose names are all of the greatest length, in four-byte characters, escaped twice.
	maxHeaderBytes = 64 << 10
)

// Options are the settings, and what only tests change.
type Options struct {
	config.Config
	Logger         *slog.Logger
	Timing         dispatch.Timing
	ReconcileEvery time.Duration
	SampleLife     time.Duration
	// FiguresEvery is how often replicas share their figures, and how often the history is sampled.
	FiguresEvery time.Duration
	Sticky       bool
	Replicas     replica.Timing
	// SuspectAfter stands in for suspectAfter, and ManualRecovery leaves a restore to pulsub recover.
	SuspectAfter   time.Duration
	ManualRecovery bool
}

// Server is a running replica.
type Server struct {
	// URL is where the API listens.
	URL      string
	Local    *Local
	Self     *replica.Replica
	Owner    *owner.Owner
	Topics   *topics.Service
	Sessions *session.Service
	History  *history.Recorder
	API      *handlers.API
	// Failed gets the error if the server stops serving by itself.
	Failed <-chan error

	// stops undo the steps of the start.
	stops []func(context.Context) error
}

// Start returns once the API answers. ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Server, error) {
	s := &Server{}
	if err := s.start(ctx, options); err != nil {
		return nil, errors.Join(err, s.Stop(context.WithoutCancel(ctx)))
	}
	return s, nil
}

// Stop drains and stops. When ctx ends it cuts off the requests that are left.
func (s *Server) Stop(ctx context.Context) error {
	var errs []error
	for _, stop := range slices.Backward(s.stops) {
		errs = append(errs, stop(ctx))
	}
	s.stops = nil
	return errors.Join(errs...)
}

func (s *Server) onStop(stop func()) {
	s.stops = append(s.stops, func(context.Context) error { stop(); return nil })
}

func (s *Server) start(ctx context.Context, o Options) (err error) {
	o.fitConnections()
	var certificate *certs.Pair
	if o.TLS.IsOn() {
		if certificate, err = certs.Load(o.TLS.CertFile, o.TLS.KeyFile, o.Logger); err != nil {
			return err
		}
	}
	if s.Local, err = StartLocal(ctx, o.Config, o.UsesEmbeddedPubSub(), o.Logger); err != nil {
		return err
	}
	s.stops = append(s.stops, s.Local.Stop)

	db, err := store.Open(ctx, s.Local.DatabaseURL)
	if err != nil {
		return err
	}
	s.onStop(db.Close)

	sites := s.sites(o)
	backends := clusters.New(o.Cluster, sites, db.Installation(), o.Logger)
	s.stops = append(s.stops, func(context.Context) error { return backends.Close() })
	if err := backends.Each(func(backend.Backend) error { return nil }); err != nil {
		return err
	}

	metadata := catalog.New(db)
	s.onStop(metadata.Drain)
	names := directory.New(metadata, backends)
	if err := names.Seed(ctx); err != nil {
		return err
	}

	authority, err := auth.Start(ctx, o.Auth, auth.NewRights(metadata, names.ClusterOf), o.Logger)
	if err != nil {
		return err
	}
	s.onStop(authority.Close)
	secret, err := db.ReplicaSecret(ctx)
	if err != nil {
		return err
	}
	peers := peer.New(secret)
	s.onStop(peers.CloseIdleConnections)

	listener, err := listen(ctx, o, certificate, peers)
	if err != nil {
		return err
	}
	s.onStop(func() { _ = listener.Close() }) // Serving has closed it already, if the start got that far.
	s.URL = o.scheme() + listener.Addr().String()

	s.Self = replica.New(replica.Config{
		Store: db, URL: o.advertisedURL(listener.Addr()), Timing: cmp.Or(o.Replicas, replica.DefaultTiming), Sticky: o.Sticky, SuspectAfter: o.suspicion(), Logger: o.Logger,
	})
	s.Owner, err = owner.Start(ctx, owner.Config{
		Store: db, Catalog: metadata, Backends: backends, Replica: s.Self, ReadAhead: dispatch.NewReadAhead(o.MaxReadAheadMB << 20),
		Retention: o.Retention, SampleLife: o.SampleLife, Timing: cmp.Or(o.Timing, dispatch.DefaultTiming), Logger: o.Logger,
	})
	if err != nil {
		return err
	}
	s.onStop(s.Owner.Close)

	changes := topics.Start(topics.Config{
		Store: db, Catalog: metadata, Directory: names, Backends: backends, Replica: s.Self, Owner: s.Owner,
		MaxPartitions: o.MaxPartitions, CreateV1Parents: o.CreateV1Parents, Retention: o.Retention,
		ReconcileEvery: cmp.Or(o.ReconcileEvery, reconcileEvery), Logger: o.Logger,
	})
	s.Topics = changes
	s.onStop(changes.Close)

	owners := client.NewOwners(s.Self, peers.Client())
	s.Sessions = session.New(session.Config{
		Auth: authority, Catalog: metadata, Replica: s.Self, Owner: s.Owner, Owners: owners, Topics: changes,
		MaxPendingBytes: int64(o.MaxPendingMB) << 20, Logger: o.Logger,
	})

	reach, err := workersReach(o, sites[o.Cluster], s.Sessions.Relay())
	if err != nil {
		return err
	}
	s.stops = append(s.stops, func(context.Context) error { return reach.Close() })
	hosted := workers.Start(workers.Config{Store: db, Catalog: metadata, Replica: s.Self, Reach: reach, Auth: authority, Logger: o.Logger})

	summaries := summary.Start(summary.Config{
		Store: db, Catalog: metadata, Backends: backends, Replica: s.Self, Owner: s.Owner, Workers: hosted, ShareEvery: o.FiguresEvery, Logger: o.Logger,
	})
	s.onStop(summaries.Close)
	s.History = history.Start(history.Config{Store: db, Catalog: metadata, Replica: s.Self, Summaries: summaries, SampleEvery: o.FiguresEvery, Logger: o.Logger})
	s.onStop(s.History.Close)
	moves := move.Start(move.Config{Store: db, Catalog: metadata, Backends: backends, Replica: s.Self, Owner: s.Owner, Topics: changes, Logger: o.Logger})
	s.onStop(moves.Close)
	recoveries := recovery.Start(recovery.Config{
		Store: db, Catalog: metadata, Backends: backends, Replica: s.Self, Owner: s.Owner, Topics: changes, Owners: owners, Manual: o.ManualRecovery, Logger: o.Logger,
	})
	s.onStop(recoveries.Close)

	probes := health.New(health.Config{Store: db, Catalog: metadata, Backends: backends, Replica: s.Self, Logger: o.Logger})
	measured := metrics.New(summaries, hosted, backends, o.Logger)
	s.API = handlers.New(handlers.Config{
		Auth: authority, Catalog: metadata, Directory: names, Peers: peers, Requests: measured.Requests, Sites: o.ownSites(listener.Addr()), Logger: o.Logger,
		Router: rest.Config{Replica: s.Self, Peers: peers, MaxWaiting: o.MaxConnections / waitingShare, Logger: o.Logger},
		Admin: admin.Config{
			Auth: authority, Directory: names, Replica: s.Self, Owner: s.Owner, Topics: changes, Health: probes,
			Namespaces: namespaces.New(namespaces.Config{Directory: names, Owner: s.Owner, Topics: changes, Owners: owners}),
			Cluster:    o.Cluster, MaxPartitions: o.MaxPartitions, Retention: o.Retention, ClampRetention: o.ClampRetention, AllowForcedDeletes: o.AllowForcedDeletes,
		},
		Data: data.Config{Sessions: s.Sessions, Ranges: ranges.New(s.Owner, db), Searcher: search.New(s.Owner), Workers: hosted},
		Own: own.Config{
			Auth: authority, Catalog: metadata, Owner: s.Owner, Topics: changes, Moves: moves, Recovery: recoveries,
			Workers: hosted, Reach: reach, Summaries: summaries, History: s.History, Metrics: measured,
		},
	})
	s.stops = append(s.stops, s.API.Close)
	s.serve(listener, o.Logger)
	s.onStop(s.API.Drain)
	s.onStop(s.Owner.Drain)
	// Topics and workers go first, while the API still listens and passes their requests on.
	s.stops = append(s.stops, func(ctx context.Context) error {
		ctx, cancel := shareOf(ctx, 3)
		defer cancel()
		var leaving sync.WaitGroup
		leaving.Go(func() { s.Owner.Leave(ctx) })
		hosted.Close(ctx)
		leaving.Wait()
		return nil
	})
	s.onStop(probes.Stop)
	return nil
}

// workersReach gives workers the default cluster's project and credentials as their default connection.
func workersReach(o Options, home clusters.Site, anywhere session.Relay) (*workers.Reach, error) {
	var region string
	if home.Endpoint == "" {
		region = lite.Region(home.Location)
	}
	return workers.NewReach(anywhere, native.Config{
		Project: home.Project, Location: region, Endpoint: home.Endpoint, CredentialsFile: home.CredentialsFile,
	}, o.Connections, o.Webhooks)
}

// suspicion is zero if only the embedded service holds messages: a copy of the database's files takes those back too.
func (o Options) suspicion() time.Duration {
	for _, site := range o.Sites() {
		if !site.IsEmbedded() {
			return cmp.Or(o.SuspectAfter, suspectAfter)
		}
	}
	return 0
}

// shareOf gives one of so many equal parts of the time that ctx has left.
func shareOf(ctx context.Context, parts time.Duration) (context.Context, context.CancelFunc) {
	if deadline, limited := ctx.Deadline(); limited {
		return context.WithTimeout(ctx, time.Until(deadline)/parts)
	}
	return context.WithCancel(ctx)
}

func (s *Server) sites(o Options) map[string]clusters.Site {
	sites := map[string]clusters.Site{}
	for name, site := range o.Sites() {
		if site.IsEmbedded() {
			site.Endpoint = s.Local.Google.Addr()
		}
		site.Project = cmp.Or(site.Project, standInProject)
		sites[name] = clusters.Site(site)
	}
	return sites
}

func (s *Server) serve(listener net.Listener, logger *slog.Logger) {
	web := &http.Server{
		Handler: s.API, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: newWebLog(logger),
	}
	failed := make(chan error, 1)
	s.Failed = failed
	go func() {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			failed <- err
		}
	}()
	s.stops = append(s.stops, func(ctx context.Context) error {
		// Half of the time is kept for closing topics and stopping Postgres cleanly.
		ctx, cancel := shareOf(ctx, 2)
		defer cancel()
		if web.Shutdown(ctx) != nil {
			logger.Warn("cutting off the requests that have not finished")
			return web.Close()
		}
		return nil
	})
}
