package postgres

import (
	"context"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"github.com/googleapis/gax-go/v2"
)

// A leftover server gets this long for each of the three ways to end it.
const leftoverGrace = 5 * time.Second

// clearLeftovers ends what is left of an earlier server on this cluster. We hold
// the lock, so no pulsub is using it.
//
// The pid file is then removed, because Postgres would take a zombie or a reused
// pid for a live server. That is safe: it also refuses to start while any process
// is attached to the cluster's shared memory.
func (s *Server) clearLeftovers(ctx context.Context) error {
	cluster := s.clusterDir()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGKILL} {
		gone, err := s.endLeftovers(ctx, signal)
		if err != nil {
			return err
		}
		if gone {
			return removeIfPresent(filepath.Join(cluster, pidFile))
		}
	}
	return fmt.Errorf("an earlier Postgres on %s will not end: stop the processes %v, then start again", cluster, clusterProcesses(cluster))
}

// endLeftovers sends signal and reports whether every process ended in time.
func (s *Server) endLeftovers(ctx context.Context, signal syscall.Signal) (bool, error) {
	cluster := s.clusterDir()
	pids := clusterProcesses(cluster)
	if len(pids) == 0 {
		return true, nil
	}
	s.cfg.Logger.Info("Stopping a Postgres that was left running", "pids", pids, "signal", signal.String())
	postmaster, _ := readPidFile(cluster)
	for _, pid := range pids {
		// SIGINT is a clean shutdown, which the postmaster directs by itself.
		if signal != syscall.SIGINT || pid == postmaster {
			_ = syscall.Kill(pid, signal)
		}
	}
	for deadline := time.Now().Add(leftoverGrace); time.Now().Before(deadline); {
		if gax.Sleep(ctx, 5*pollInterval) != nil {
			return false, fmt.Errorf("wait for an earlier Postgres to stop: %w", context.Cause(ctx))
		}
		if len(clusterProcesses(cluster)) == 0 {
			return true, nil
		}
	}
	return false, nil
}

func isServerName(program string) bool {
	return program == "postgres" || program == "postmaster"
}
