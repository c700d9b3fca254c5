package postgres

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPostgresShutsDownWhenItsHostIsKilled(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a parent-death signal")
	}
	t.Parallel()
	dataDir := withCluster(t)
	killHost(t, startHost(t, dataDir))

	cluster := filepath.Join(dataDir, "postgres")
	require.Eventually(t, func() bool { return len(clusterProcesses(cluster)) == 0 }, patience, tick)
	require.NoFileExists(t, filepath.Join(cluster, pidFile), "a clean shutdown removes it")
}

func TestStartAfterHostAndPostgresWereKilled(t *testing.T) {
	t.Parallel()
	dataDir := withCluster(t)
	host := startHost(t, dataDir)
	require.NoError(t, syscall.Kill(host.Process.Pid, syscall.SIGSTOP)) // or it would start another
	require.NoError(t, syscall.Kill(postmasterPid(t, dataDir), syscall.SIGKILL))
	killHost(t, host)

	requireNote(t, start(t, config(dataDir)).URL())
}

func TestStartReplacesALeftoverServer(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"running": 0, "zombie": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first := start(t, config(withCluster(t)))
			writeNote(t, first.URL())
			require.NoError(t, first.Stop(t.Context()))

			// Nobody waits for this one until the end, so once dead it is a zombie.
			require.NoError(t, prepareSocketDir(first.socketDir, first.account))
			leftover := first.account.command(t.Context(), filepath.Join(first.binDir, "postgres"), first.arguments()...)
			require.NoError(t, leftover.Start())
			t.Cleanup(func() { _ = leftover.Wait() })
			require.Eventually(t, func() bool { _, ready := readPidFile(first.clusterDir()); return ready }, patience, tick)
			require.NoError(t, leftover.Process.Signal(signal))

			requireNote(t, start(t, first.cfg).URL())
			require.NotEqual(t, leftover.Process.Pid, postmasterPid(t, first.cfg.DataDir))
		})
	}
}

func TestProcessThatReusedThePidIsLeftAlone(t *testing.T) {
	t.Parallel()
	ours, other := start(t, config(withCluster(t))), start(t, config(withCluster(t)))
	require.NoError(t, ours.Stop(t.Context()))
	otherPid := postmasterPid(t, other.cfg.DataDir)

	shell := exec.CommandContext(t.Context(), "cat")
	shell.Dir = ours.clusterDir()
	input, err := shell.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, shell.Start())

	for _, pid := range []int{otherPid, shell.Process.Pid} {
		writeFile(t, filepath.Join(ours.clusterDir(), pidFile), fmt.Sprintf("%d\n%s\n", pid, ours.clusterDir()))
		require.NoError(t, start(t, ours.cfg).Stop(t.Context()))
	}

	require.NoError(t, input.Close())
	require.NoError(t, shell.Wait(), "it was signalled")
	require.Equal(t, otherPid, postmasterPid(t, other.cfg.DataDir))
}

func TestKillDuringInitdbDoesNotSpoilTheDataDir(t *testing.T) {
	t.Parallel()
	dataDir := tempDir(t)
	host, _ := spawnHost(t, dataDir)
	require.Eventually(t, func() bool {
		begun, _ := filepath.Glob(filepath.Join(dataDir, "*", "PG_VERSION"))
		return len(begun) > 0
	}, patience, tick)
	killHost(t, host)

	require.Equal(t, "pulsub", query(t, start(t, config(dataDir)).URL(), "SELECT current_database()::text"))
}
