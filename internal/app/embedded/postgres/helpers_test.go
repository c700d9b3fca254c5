package postgres

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

const (
	// hostVariable turns the test binary into a stand-in for pulsub, to be killed.
	hostVariable = "POSTGRES_TEST_HOST_DATA_DIR"

	patience = time.Minute
	tick     = 5 * time.Millisecond
)

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	dataDir := os.Getenv(hostVariable)
	if dataDir == "" {
		goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
			_ = os.RemoveAll(seedDir)
			os.Exit(code)
		}))
		return
	}
	server, err := Start(context.Background(), config(dataDir))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(server.URL())
	_, _ = io.Copy(io.Discard, os.Stdin) // until the test kills us, or dies itself
}

func config(dataDir string) Config {
	return Config{DataDir: dataDir, Logger: quiet, NoSync: true}
}

// tempDir is directly below the system's, so an unprivileged user can be let in.
func tempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "pg") // t.TempDir has a private parent
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	dir, err = filepath.EvalSymlinks(dir)
	require.NoError(t, err)
	return dir
}

// withCluster is tempDir with a copy of one new cluster in it, for the tests that are not about initdb, which is slow.
func withCluster(t *testing.T) string {
	t.Helper()
	require.NoError(t, makeSeed())
	dir := tempDir(t)
	cluster := filepath.Join(dir, "postgres")
	require.NoError(t, os.CopyFS(cluster, os.DirFS(filepath.Join(seedDir, "postgres"))))
	require.NoError(t, os.Chmod(cluster, 0o700))
	return dir
}

var (
	seedDir  string // set by makeSeed
	makeSeed = sync.OnceValue(func() (err error) {
		if seedDir, err = os.MkdirTemp("", "pg"); err != nil {
			return err
		}
		server, err := Start(context.Background(), config(seedDir))
		if err != nil {
			return err
		}
		return server.Stop(context.Background())
	})
)

func start(t *testing.T, cfg Config) *Server {
	t.Helper()
	server, err := Start(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Stop(context.Background()) })
	return server
}

// spawnHost runs Start in another process, and returns what that prints.
func spawnHost(t *testing.T, dataDir string) (*exec.Cmd, *bufio.Scanner) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	host := exec.CommandContext(t.Context(), self)
	host.Env = append(os.Environ(), hostVariable+"="+dataDir)
	host.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	host.Stderr = os.Stderr
	_, err = host.StdinPipe()
	require.NoError(t, err)
	output, err := host.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, host.Start())
	t.Cleanup(func() { _ = host.Wait() })
	return host, bufio.NewScanner(output)
}

// startHost returns another process that holds a server with a note in it.
func startHost(t *testing.T, dataDir string) *exec.Cmd {
	t.Helper()
	host, output := spawnHost(t, dataDir)
	require.True(t, output.Scan())
	writeNote(t, output.Text())
	return host
}

func killHost(t *testing.T, host *exec.Cmd) {
	t.Helper()
	require.NoError(t, syscall.Kill(-host.Process.Pid, syscall.SIGKILL))
	require.ErrorContains(t, host.Wait(), "killed")
}

func postmasterPid(t *testing.T, dataDir string) int {
	t.Helper()
	pid, _ := readPidFile(filepath.Join(dataDir, "postgres"))
	require.Positive(t, pid)
	return pid
}

func tryQuery(ctx context.Context, url, sql string) (value string, err error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }()
	err = conn.QueryRow(ctx, sql).Scan(&value)
	return value, err
}

func query(t *testing.T, url, sql string) string {
	t.Helper()
	value, err := tryQuery(t.Context(), url, sql)
	require.NoError(t, err)
	return value
}

func writeNote(t *testing.T, url string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	_, err = conn.Exec(t.Context(), "CREATE TABLE notes AS SELECT 'kept' AS note")
	require.NoError(t, err)
	require.NoError(t, conn.Close(t.Context()))
}

func requireNote(t *testing.T, url string) {
	t.Helper()
	require.Equal(t, "kept", query(t, url, "SELECT note FROM notes"))
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}
