package postgres

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func otherUser(t *testing.T) account {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root runs Postgres as another user")
	}
	other, err := unprivilegedUser()
	require.NoError(t, err)
	return other
}

func TestRootCanHandAClusterToAnotherUser(t *testing.T) {
	t.Parallel()
	other := otherUser(t)
	first := start(t, config(withCluster(t)))
	writeNote(t, first.URL())
	require.NoError(t, first.Stop(t.Context()))
	require.NoError(t, other.own(first.clusterDir()))

	second := start(t, first.cfg)
	require.Equal(t, other, second.account)
	requireNote(t, second.URL())
}

func TestUnreachableDataDirIsExplained(t *testing.T) {
	t.Parallel()
	other := otherUser(t)
	dataDir := filepath.Join(tempDir(t), "below-a-private-folder")
	cluster := filepath.Join(dataDir, "postgres")
	require.NoError(t, os.MkdirAll(cluster, 0o700))
	require.NoError(t, other.own(cluster))

	_, err := Start(t.Context(), config(dataDir))
	require.ErrorContains(t, err, "cannot reach "+dataDir)

	require.NoError(t, os.Chmod(filepath.Dir(dataDir), 0o711))
	require.Equal(t, other, start(t, config(dataDir)).account)
}
