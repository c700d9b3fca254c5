package postgres

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	pidFile      = "postmaster.pid"
	pollInterval = 2 * time.Millisecond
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
	for poll := time.Tick(pollInterval); ; {
		select {
		case <-ctx.Done():
			p.abort()
			return nil, fmt.Errorf("wait for Postgres to start: %w", context.Cause(ctx))
		case <-p.exited:
			return nil, p.failure("did not start")
		case <-poll:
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
