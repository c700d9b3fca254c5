// Package postgres runs a real Postgres server as a child process, for a pulsub
// that was given no database of its own.
//
// It uses these names inside pulsub's data directory:
//
//	postgres/      the cluster, which is never deleted or upgraded here
//	postgres.lock  locked by the one pulsub that uses the cluster
//	run/           the unix socket, unless its path would not suit one
//
// The server has no TCP port and no password. Whoever can enter the socket's
// folder, which is its owner and root, is the superuser.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/googleapis/gax-go/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/pulsub/pulsub/internal/base/parallel"
)

const (
	superuser = "pulsub"
	database  = "pulsub"

	maxConnectionsDefault = 200
)

var restartPauses = gax.Backoff{Initial: 100 * time.Millisecond, Max: 10 * time.Second}

// Config says where and how to run the server.
type Config struct {
	// DataDir is pulsub's data directory. It is created if it is missing.
	DataDir string
	// BinDir names the folder that holds postgres and initdb. If it is empty they
	// are looked for on the machine, and downloaded if there are none.
	BinDir string
	// Logger receives the server's own log. The default is slog.Default.
	Logger *slog.Logger
	// MaxConnections is Postgres' max_connections. The default is 200.
	MaxConnections int
	// NoSync turns fsync off, so that a power cut may corrupt the cluster. It is
	// for tests.
	NoSync bool
}

// Server is a running Postgres. If it dies it is started again, until Stop.
type Server struct {
	cfg       Config // with its defaults filled in and DataDir absolute
	lock      *os.File
	account   account
	binDir    string
	socketDir string

	stopSupervising context.CancelFunc
	stopAtOnce      context.CancelFunc
	stopped         chan struct{}
	stopErr         error // written before stopped is closed
}

// Start creates the cluster if need be and returns once it accepts connections.
// ctx bounds the start only: the server then runs until Stop.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	s, err := newServer(cfg)
	if err != nil {
		return nil, fmt.Errorf("embedded Postgres: %w", err)
	}
	running, err := s.boot(ctx)
	if err != nil {
		s.release()
		// An interrupted step may blame the binaries or the network instead.
		return nil, fmt.Errorf("embedded Postgres: %w", cmp.Or(context.Cause(ctx), err))
	}

	var supervising, patient context.Context
	supervising, s.stopSupervising = context.WithCancel(context.WithoutCancel(ctx))
	patient, s.stopAtOnce = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(s.stopped)
		defer s.release()
		if last := s.supervise(supervising, running); last != nil {
			s.stopErr = last.stop(patient)
		}
	}()
	return s, nil
}

// URL returns the connection URL of the database named pulsub, for pgx or psql.
// It is the same at every start on one data directory.
func (s *Server) URL() string {
	return socketURL(s.socketDir, database)
}

// Stop shuts the server down cleanly, ending its connections. If ctx ends first,
// Stop ends the server at once and returns an error. No committed data is lost
// by that, but the next start has to replay the log. Stop may be called again.
func (s *Server) Stop(ctx context.Context) error {
	s.stopSupervising()
	_ = parallel.Await(ctx, s.stopped) // stopErr tells if the time ran out.
	s.stopAtOnce()
	<-s.stopped
	return s.stopErr
}

// newServer fills in the defaults and locks the data directory.
func newServer(cfg Config) (*Server, error) {
	if cfg.DataDir == "" {
		return nil, errors.New("no data directory was given")
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default()).With("component", "postgres")
	cfg.MaxConnections = cmp.Or(cfg.MaxConnections, maxConnectionsDefault)

	var err error
	if cfg.DataDir, err = makeDataDir(cfg.DataDir); err != nil {
		return nil, err
	}
	lock, err := lockDataDir(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	return &Server{cfg: cfg, lock: lock, stopped: make(chan struct{})}, nil
}

func (s *Server) clusterDir() string {
	return filepath.Join(s.cfg.DataDir, "postgres")
}

// boot takes a locked data directory to a server that is ready for use.
func (s *Server) boot(ctx context.Context) (*process, error) {
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	running, err := s.launch(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.ensureDatabase(ctx); err != nil {
		running.abort()
		return nil, err
	}
	s.cfg.Logger.Info("Postgres is ready", "binaries", s.binDir, "data", s.clusterDir(), "pid", running.pid())
	return running, nil
}

// prepare picks the account and the binaries, and creates a missing cluster.
func (s *Server) prepare(ctx context.Context) error {
	major, err := clusterMajor(s.clusterDir())
	if err != nil {
		return err
	}
	if s.account, err = chooseAccount(ctx, s.clusterDir()); err != nil {
		return err
	}
	if err := s.account.admit(ctx, s.cfg.DataDir); err != nil {
		return err
	}
	if s.binDir, err = s.chooseBinaries(ctx, major); err != nil {
		return err
	}
	s.socketDir = socketDirFor(s.cfg.DataDir)
	if major == noCluster {
		return s.createCluster(ctx)
	}
	return s.account.own(s.clusterDir())
}

func (s *Server) ensureDatabase(ctx context.Context) error {
	const invalidCatalogName = "3D000"

	conn, err := pgx.Connect(ctx, s.URL())
	if err == nil {
		return conn.Close(ctx)
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != invalidCatalogName {
		return err
	}
	if conn, err = pgx.Connect(ctx, socketURL(s.socketDir, "postgres")); err != nil {
		return err
	}
	if _, err = conn.Exec(ctx, "CREATE DATABASE "+database); err != nil {
		err = fmt.Errorf("create the database: %w", err)
	}
	return errors.Join(err, conn.Close(ctx))
}

// supervise replaces the server whenever it dies, until ctx ends. It returns
// the process that is running then, or nil.
func (s *Server) supervise(ctx context.Context, running *process) *process {
	pauses := restartPauses
	for {
		began := time.Now()
		if parallel.Await(ctx, running.exited) != nil {
			return running
		}
		if time.Since(began) > pauses.Max {
			pauses = restartPauses
		}
		for err := running.failure("stopped unexpectedly"); err != nil; running, err = s.launch(ctx) {
			if ctx.Err() != nil {
				return nil
			}
			delay := pauses.Pause().Round(time.Millisecond)
			s.cfg.Logger.Error("Postgres is down and will be started again", "in", delay, "error", err)
			if gax.Sleep(ctx, delay) != nil {
				return nil
			}
		}
		s.cfg.Logger.Info("Postgres is ready again", "pid", running.pid())
	}
}

// release gives the data directory up.
func (s *Server) release() {
	if s.socketDir != "" {
		_ = os.Remove(s.socketDir) // the next start copes with one that is left
	}
	unlock(s.lock)
}
