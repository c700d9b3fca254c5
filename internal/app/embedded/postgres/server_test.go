package postgres

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestDefaultsAreDurableAndPrivate(t *testing.T) {
	t.Parallel()
	server := start(t, Config{DataDir: tempDir(t), Logger: quiet})

	for setting, want := range map[string]string{
		"fsync": "on", "full_page_writes": "on", "synchronous_commit": "on", "data_checksums": "on",
		"listen_addresses": "", "max_connections": "200", "server_encoding": "UTF8",
	} {
		require.Equal(t, want, query(t, server.URL(), "SHOW "+setting), setting)
	}
	require.Equal(t, "pulsub C", query(t, server.URL(), "SELECT datname || ' ' || datcollate FROM pg_database WHERE datname = current_database()"))
	socketDir, err := os.Stat(server.socketDir)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), socketDir.Mode().Perm())

	group, err := syscall.Getpgid(postmasterPid(t, server.cfg.DataDir))
	require.NoError(t, err)
	require.NotEqual(t, syscall.Getpgrp(), group, "Ctrl-C must not reach Postgres")
}

func TestDataAndURLSurviveARestartWhateverThePath(t *testing.T) {
	t.Parallel()
	for name, path := range map[string]string{
		"punctuation": `a b"c'd&é+%$\`,
		"comma":       "a,b",
		"long":        strings.Repeat("長", 60),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			parent := tempDir(t)
			require.NoError(t, os.Chmod(parent, 0o711))
			dataDir := filepath.Join(parent, path)
			first := start(t, config(dataDir))
			writeNote(t, first.URL())
			require.NoError(t, first.Stop(t.Context()))
			require.NoDirExists(t, first.socketDir)

			workDir, err := os.Getwd()
			require.NoError(t, err)
			relative, err := filepath.Rel(workDir, dataDir)
			require.NoError(t, err)
			second := start(t, config(relative))
			require.Equal(t, first.URL(), second.URL())
			requireNote(t, second.URL())
		})
	}
}

func TestURLNamesTheSocketOfAnyDataDir(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dir := socketDirFor("/" + rapid.StringMatching(`[^\x00\r\n]{1,120}`).Draw(t, "dataDir"))
		require.LessOrEqual(t, len(filepath.Join(dir, socketFile)), socketPathMax)
		parsed, err := pgx.ParseConfig(socketURL(dir, database))
		require.NoError(t, err)
		require.Equal(t, dir, parsed.Host)
		require.Empty(t, parsed.Fallbacks)
	})
}

func TestPostgresVariablesChangeNothing(t *testing.T) {
	t.Setenv("PGPORT", "1")
	t.Setenv("PGDATA", "/nowhere")
	t.Setenv("PGSSLMODE", "require")
	t.Setenv("LC_ALL", "no_SUCH.locale")
	require.Equal(t, "pulsub", query(t, start(t, config(tempDir(t))).URL(), "SELECT current_user::text"))
}

func TestSecondStartOnADataDirIsRefused(t *testing.T) {
	t.Parallel()
	dataDir := withCluster(t)
	host := startHost(t, dataDir)

	_, err := Start(t.Context(), config(dataDir))
	require.ErrorContains(t, err, "in use by another pulsub (pid "+strconv.Itoa(host.Process.Pid)+")")
	requireNote(t, socketURL(socketDirFor(dataDir), database))

	killHost(t, host)
	requireNote(t, start(t, config(dataDir)).URL())
}

func TestServerIsStartedAgainWhenItDies(t *testing.T) {
	t.Parallel()
	server := start(t, config(withCluster(t)))
	writeNote(t, server.URL())

	killed := postmasterPid(t, server.cfg.DataDir)
	require.NoError(t, syscall.Kill(killed, syscall.SIGKILL))
	require.Eventually(t, func() bool {
		pid, ready := readPidFile(server.clusterDir())
		return ready && pid != killed
	}, patience, tick)
	requireNote(t, server.URL())
}

func TestStopEndsAStuckServerWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	dataDir := withCluster(t)
	server := start(t, config(dataDir))
	writeNote(t, server.URL())
	require.NoError(t, syscall.Kill(postmasterPid(t, dataDir), syscall.SIGSTOP))

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorContains(t, server.Stop(ended), "no time for a clean shutdown")
	requireNote(t, start(t, config(dataDir)).URL())
}

func TestFailedStartQuotesTheLogAndFreesTheDataDir(t *testing.T) {
	t.Parallel()
	cfg := config(withCluster(t))
	cfg.MaxConnections = -1
	_, err := Start(t.Context(), cfg)
	require.ErrorContains(t, err, `outside the valid range for parameter "max_connections"`)

	start(t, config(cfg.DataDir))
}

func TestCancelledStartSaysSo(t *testing.T) {
	t.Parallel()
	cfg := config(withCluster(t))
	require.NoError(t, start(t, cfg).Stop(t.Context()))

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Start(ended, cfg)
	require.ErrorIs(t, err, context.Canceled)
}

func TestUnusableDataIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ file, content, want string }{
		"another major": {"PG_VERSION", "99\n", "install Postgres 99"},
		"too old":       {"PG_VERSION", "9.6\n", "pg_upgrade"},
		"not a cluster": {"letter.txt", "dear", "not a Postgres cluster"},
	} {
		t.Run(name, func(t *testing.T) {
			dataDir := tempDir(t)
			path := filepath.Join(dataDir, "postgres", c.file)
			writeFile(t, path, c.content)

			_, err := Start(t.Context(), config(dataDir))
			require.ErrorContains(t, err, c.want)
			require.FileExists(t, path)
		})
	}
}

func TestBinDirIsTheOnlyPlaceTried(t *testing.T) {
	t.Parallel()
	cfg := config(tempDir(t))
	cfg.BinDir = tempDir(t)
	_, err := Start(t.Context(), cfg)
	require.ErrorContains(t, err, "must hold the programs postgres and initdb")

	first := start(t, config(cfg.DataDir))
	require.NoError(t, first.Stop(t.Context()))
	cfg.BinDir = first.binDir
	require.NoError(t, start(t, cfg).Stop(t.Context()))

	writeFile(t, filepath.Join(first.clusterDir(), "PG_VERSION"), "99\n")
	_, err = Start(t.Context(), cfg)
	require.ErrorContains(t, err, "needs Postgres 99, but "+cfg.BinDir+" holds Postgres")
}

func TestSocketDirMayNotBeALink(t *testing.T) {
	link := filepath.Join(t.TempDir(), "run")
	require.NoError(t, os.Symlink(t.TempDir(), link))
	require.ErrorContains(t, prepareSocketDir(link, account{}), "not a folder of this user's")
}

func TestLogIsBounded(t *testing.T) {
	log := &logWriter{logger: quiet}
	_, err := log.Write([]byte(strings.Repeat(strings.Repeat("x", 2*logLineMax)+"\n", 2*logTailLines) + "the end"))
	require.NoError(t, err)

	lines := strings.Fields(strings.TrimSuffix(log.tail(), "the end"))
	require.Len(t, lines, logTailLines-1)
	require.Len(t, lines[0], logLineMax)
}
