package postgres

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	pidFile      = "postmaster.pid"
	pollInterval = 2 * time.Millisecond

	// A leftover server gets this long for each of the three ways to end it.
	leftoverGrace = 5 * time.Second
)

// launch starts the server and waits until it accepts connections. Only ctx
// limits the wait, since recovery takes as long as the log is.
func (s *Server) launch(ctx context.Context) (*process, error) {
	if err := s.clearLeftovers(ctx); err != nil {
		return nil, err
	}
	if err := prepareSocketDir(s.socketDir, s.account); err != nil {
		return nil, err
	}
	p, err := spawn(s.account, s.cfg.Logger, filepath.Join(s.binDir, "postgres"), s.arguments()...)
	if err != nil {
		return nil, err
	}
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			p.abort()
			return nil, fmt.Errorf("wait for Postgres to start: %w", context.Cause(ctx))
		case <-p.exited:
			return nil, p.failure("did not start")
		case <-poll.C:
			if pid, ready := readPidFile(s.clusterDir()); ready && pid == p.pid() {
				return p, nil
			}
		}
	}
}

// arguments holds the settings that pulsub relies on. The rest, memory among
// them, are Postgres' defaults, and postgresql.conf may change them.
func (s *Server) arguments() []string {
	sync := strconv.FormatBool(!s.cfg.NoSync)
	args := []string{"-D", s.clusterDir()}
	for _, setting := range []string{
		"listen_addresses=",
		"port=" + port,
		`unix_socket_directories="` + strings.ReplaceAll(s.socketDir, `"`, `""`) + `"`,
		"max_connections=" + strconv.Itoa(s.cfg.MaxConnections),
		"fsync=" + sync,
		"full_page_writes=" + sync,
		"synchronous_commit=on",
		"timezone=UTC",
		"jit=off", // compiling costs more than pulsub's short queries take
		"logging_collector=off",
		"log_destination=stderr",
		"log_line_prefix=",
	} {
		args = append(args, "-c", setting)
	}
	return args
}

// readPidFile returns the pid that the cluster's pid file names, or 0, and
// whether that server has declared itself ready. pg_ctl waits in the same way.
func readPidFile(cluster string) (pid int, ready bool) {
	const statusLine = 7

	content, _ := os.ReadFile(filepath.Join(cluster, pidFile))
	lines := strings.Split(string(content), "\n")
	pid, _ = strconv.Atoi(lines[0])
	return pid, len(lines) > statusLine && strings.TrimSpace(lines[statusLine]) == "ready"
}

// clearLeftovers ends what is left of an earlier server on this cluster. We hold
// the lock, so no pulsub is using it.
//
// The pid file is then removed, because Postgres would take a zombie or a reused
// pid for a live server. That is safe: it also refuses to start while any process
// is attached to the cluster's shared memory.
func (s *Server) clearLeftovers(ctx context.Context) error {
	cluster := s.clusterDir()
	path := filepath.Join(cluster, pidFile)
	if _, err := os.Lstat(path); err != nil {
		return nil //nolint:nilerr // The last server shut down in good order.
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGKILL} {
		gone, err := s.endLeftovers(ctx, signal)
		if err != nil {
			return err
		}
		if gone {
			return removeIfPresent(path)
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
		if err := sleep(ctx, 5*pollInterval); err != nil {
			return false, fmt.Errorf("wait for an earlier Postgres to stop: %w", err)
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
