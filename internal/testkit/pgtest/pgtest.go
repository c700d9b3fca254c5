// Package pgtest gives each test an empty database on a real Postgres. One server
// serves a test binary, and starts when the first test asks for a database.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/embedded/postgres"
)

const (
	maxConnections = 500
	startTimeout   = 5 * time.Minute // the first start on a machine may download Postgres
	timeout        = time.Minute
)

var (
	inMain    atomic.Bool
	databases atomic.Int64

	startOnce = sync.OnceValue(start)
	dataDir   string
	server    *postgres.Server
)

// Main runs the tests, then stops the server and removes its data. A package that
// calls URL needs it:
//
//	func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }
func Main(m *testing.M) int {
	inMain.Store(true)
	code := m.Run()
	if err := stop(); err != nil {
		fmt.Fprintln(os.Stderr, "pgtest:", err)
		return max(code, 1)
	}
	return code
}

// URL returns the URL of a new, empty database, which is dropped when the test
// ends, open connections or not. Parallel tests may call it.
func URL(t testing.TB) string {
	t.Helper()
	require.True(t, inMain.Load(), "pgtest.URL needs a TestMain that calls pgtest.Main")
	require.NoError(t, startOnce())

	name := fmt.Sprintf("test_%d", databases.Add(1))
	require.NoError(t, execute("CREATE DATABASE "+name))
	t.Cleanup(func() { require.NoError(t, execute("DROP DATABASE "+name+" WITH (FORCE)")) })

	address, err := url.Parse(server.URL())
	require.NoError(t, err)
	address.Path = "/" + name
	return address.String()
}

func start() (err error) {
	if dataDir, err = os.MkdirTemp("", "pgtest-"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	server, err = postgres.Start(ctx, postgres.Config{
		DataDir:        dataDir,
		BinDir:         os.Getenv("PULSUB_POSTGRES_BIN"),
		Logger:         slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		MaxConnections: maxConnections,
		NoSync:         true,
	})
	return err
}

func stop() (err error) {
	if server != nil {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		err = server.Stop(ctx)
	}
	return errors.Join(err, os.RemoveAll(dataDir))
}

func execute(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, server.URL())
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}
