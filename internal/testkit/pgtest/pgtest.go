// Package pgtest gives each test a database of its own on a real Postgres. One server serves all the packages of a
// go test command, so a test that stops, pauses or reconfigures Postgres needs another: see proctest.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

const timeout = time.Minute

// Parallel replaces go test's default of one test at a time for each core, since these tests mostly wait.
// A suite of heavier tests lowers it before Main.
var Parallel = 12

var (
	inMain    atomic.Bool
	serverURL = sync.OnceValues(join)
)

// Main runs the tests. A package that asks for a database needs it:
//
//	func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }
func Main(m *testing.M) int {
	if dir := os.Getenv(hostDirVariable); dir != "" {
		return host(dir)
	}
	inMain.Store(true)
	_ = flag.Set("test.parallel", strconv.Itoa(Parallel)) // The command line can name another.
	return m.Run()
}

// URL returns the URL of a new, empty database, which is dropped when the test
// ends, open connections or not. Parallel tests may call it.
func URL(t testing.TB) string {
	t.Helper()
	return empty.Copy(t)
}

// A Template is a database that is filled once, and copied for each test.
type Template struct {
	name func() (string, error)
}

var empty = Template{name: func() (string, error) { return "template0", nil }}

// NewTemplate has fill called when the first copy is asked for. fill must close its connections.
func NewTemplate(fill func(ctx context.Context, url string) error) Template {
	return Template{name: sync.OnceValues(func() (string, error) {
		name, address, err := empty.copy()
		if err != nil {
			return "", err
		}
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		return name, fill(ctx, address)
	})}
}

// Copy is like URL, for a database that starts with the template's contents.
func (from Template) Copy(t testing.TB) string {
	t.Helper()
	require.True(t, inMain.Load(), "a database needs a TestMain that calls pgtest.Main")
	name, address, err := from.copy()
	require.NoError(t, err)
	t.Cleanup(func() {
		server, _ := serverURL() // It gave the database.
		Exec(t, server, "DROP DATABASE "+name+" WITH (FORCE)")
	})
	return address
}

func (from Template) copy() (name, address string, err error) {
	server, err := serverURL()
	if err != nil {
		return "", "", fmt.Errorf("start the tests' Postgres: %w", err)
	}
	template, err := from.name()
	if err != nil {
		return "", "", fmt.Errorf("make the template database: %w", err)
	}
	parsed, err := url.Parse(server)
	if err != nil {
		return "", "", err
	}
	name = "test_" + strings.ToLower(rand.Text())
	parsed.Path = "/" + name
	return name, parsed.String(), connected(server, func(ctx context.Context, conn *pgx.Conn) error {
		create := "CREATE DATABASE " + name + " TEMPLATE " + template
		// Copying files takes half the time of the default. Postgres 14 has no other way, and no name for it.
		if !strings.HasPrefix(conn.PgConn().ParameterStatus("server_version"), "14") {
			create += " STRATEGY FILE_COPY"
		}
		_, err := conn.Exec(ctx, create)
		return err
	})
}

// Exec runs statements in one transaction, on a connection of their own.
func Exec(t testing.TB, url, statements string) {
	t.Helper()
	require.NoError(t, connected(url, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, statements)
		return err
	}))
}

// connected does not use a test's context, which ends before its cleanups run.
func connected(url string, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(use(ctx, conn), conn.Close(ctx))
}
