package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/pulsub/pulsub/internal/base/parallel"
)

// noCluster stands for the major version of a cluster that does not exist yet.
const noCluster = 0

// makeDataDir creates dir and returns the one name that it has, however it was
// spelt.
func makeDataDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if strings.ContainsAny(dir, "\r\n") {
		return "", fmt.Errorf("the data directory %q has a line break in its path, which Postgres refuses: choose another --data-dir", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("create the data directory (--data-dir chooses another): %w", err)
	}
	return filepath.EvalSymlinks(dir)
}

// clusterMajor returns the major version that made the cluster, or noCluster.
func clusterMajor(cluster string) (int, error) {
	version, err := os.ReadFile(filepath.Join(cluster, "PG_VERSION"))
	if errors.Is(err, fs.ErrNotExist) {
		if entries, _ := os.ReadDir(cluster); len(entries) > 0 {
			return 0, fmt.Errorf("%s has files but no PG_VERSION, so it is not a Postgres cluster: restore it, move it away, or choose another --data-dir", cluster)
		}
		return noCluster, nil
	}
	if err != nil {
		return 0, err
	}
	major, err := strconv.Atoi(strings.TrimSpace(string(version)))
	if err != nil || major < oldestMajor {
		return 0, fmt.Errorf("%s is a cluster of Postgres %.20q, and pulsub needs %d or later: upgrade it with pg_upgrade, or choose another --data-dir",
			cluster, strings.TrimSpace(string(version)), oldestMajor)
	}
	return major, nil
}

// createCluster runs initdb under a temporary name, so that a cluster under the
// real name is always whole. Each attempt has a name of its own, because the
// children of a killed initdb may still be writing under the last one.
func (s *Server) createCluster(ctx context.Context) error {
	const prefix = "postgres.init-"

	removeByPrefix(s.cfg.DataDir, prefix)
	draft, err := os.MkdirTemp(s.cfg.DataDir, prefix)
	if err != nil {
		return err
	}
	defer removeByPrefix(s.cfg.DataDir, prefix)
	if err := s.account.own(draft); err != nil {
		return err
	}
	if err := s.initdb(ctx, draft); err != nil {
		return err
	}
	// Unlike os.Rename, the system call replaces an empty directory.
	if err := syscall.Rename(draft, s.clusterDir()); err != nil {
		return fmt.Errorf("move the new cluster to %s: %w", s.clusterDir(), err)
	}
	return syncPath(s.cfg.DataDir)
}

func (s *Server) initdb(ctx context.Context, dir string) error {
	args := []string{
		"--pgdata", dir, "--username", superuser, "--encoding", "UTF8", "--locale", "C",
		"--auth-local", "trust", "--auth-host", "reject", "--data-checksums",
	}
	if s.cfg.NoSync {
		args = append(args, "--no-sync")
	}
	s.cfg.Logger.Info("Creating a Postgres cluster", "data", s.clusterDir())
	initdb, err := spawn(s.account, s.cfg.Logger, filepath.Join(s.binDir, "initdb"), args...)
	if err != nil {
		return err
	}
	if parallel.Await(ctx, initdb.exited) != nil {
		initdb.kill()
		return fmt.Errorf("create the cluster: %w", context.Cause(ctx))
	}
	if initdb.exitErr != nil {
		return initdb.failure("failed")
	}
	return nil
}

// removeByPrefix clears drafts out of dir. One that stays only wastes space.
func removeByPrefix(dir, prefix string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
