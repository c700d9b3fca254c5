package proctest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	startTimeout = 3 * time.Minute // the first start on a machine may download Postgres
	stopTimeout  = time.Minute
	pollInterval = 10 * time.Millisecond
	shownLogMax  = 32 << 10
)

// A Process is one pulsub, across its restarts. It is stopped when the test
// ends. Call its methods from one goroutine at a time.
type Process struct {
	// URL is the address of the REST API. It is empty for StartLocal.
	URL string
	// DataDir is the value of --data-dir.
	DataDir string
	// DatabaseURL and PubSubEndpoint are what pulsub local printed. They are
	// empty for Start.
	DatabaseURL, PubSubEndpoint string

	t         testing.TB
	binary    string
	args, env []string
	isReady   func() bool
	// Output goes to files: Wait would block on a pipe that an orphaned child holds.
	stdout, stderr string

	cmd     *exec.Cmd
	exited  chan struct{}
	exitErr error // valid once exited is closed
}

func newProcess(t testing.TB, env []string) *Process {
	t.Helper()
	binary := Binary(t)
	// Not t.TempDir, whose parent is closed to the user that Postgres runs as under root.
	dataDir, err := os.MkdirTemp("", "pulsub-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dataDir)) })

	output := t.TempDir()
	p := &Process{
		DataDir: dataDir, t: t, binary: binary, env: Environ(env...),
		stdout: filepath.Join(output, "stdout"), stderr: filepath.Join(output, "stderr"),
	}
	t.Cleanup(p.cleanUp)
	return p
}

// PID is the id of the present process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends sig and does not wait for its effect.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(sig))
}

// Kill sends SIGKILL and waits until the process has gone.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Terminate sends SIGTERM, waits, and returns nil if the exit status was 0.
func (p *Process) Terminate() error {
	// SIGCONT wakes a process that the test has paused. Either signal fails only
	// if the process has already gone, which the exit status then explains.
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	select {
	case <-p.exited:
		return p.exitErr
	case <-time.After(stopTimeout):
		_ = p.cmd.Process.Kill()
		<-p.exited
		return fmt.Errorf("pulsub was still running %s after SIGTERM", stopTimeout)
	}
}

// Restart starts pulsub again on the same port and data directory, and waits
// until it is ready. If it is still running it is terminated first.
func (p *Process) Restart() {
	p.t.Helper()
	if p.IsRunning() {
		require.NoError(p.t, p.Terminate())
	}
	require.NoError(p.t, p.Launch())
}

// Logs returns what every run so far has written to standard error.
func (p *Process) Logs() string {
	p.t.Helper()
	logs, err := os.ReadFile(p.stderr)
	require.NoError(p.t, err)
	return string(logs)
}

// IsRunning is true for a paused process too.
func (p *Process) IsRunning() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Launch starts a process that has ended, and waits until it is ready.
func (p *Process) Launch() error {
	if err := p.spawn(); err != nil {
		return err
	}
	deadline := time.After(startTimeout)
	for !p.isReady() {
		select {
		case <-p.exited:
			return fmt.Errorf("pulsub ended before it was ready: %s", p.cmd.ProcessState)
		case <-deadline:
			return errors.Join(fmt.Errorf("pulsub was not ready after %s", startTimeout), p.Terminate())
		case <-time.After(pollInterval):
		}
	}
	return nil
}

func (p *Process) spawn() error {
	stdout, err := os.Create(p.stdout)
	if err != nil {
		return err
	}
	defer func() { _ = stdout.Close() }()
	stderr, err := os.OpenFile(p.stderr, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = stderr.Close() }()

	// The test's context ends before its cleanups run, and they stop pulsub gently.
	cmd := exec.CommandContext(context.Background(), p.binary, p.args...) //nolint:gosec // It runs what the test built.
	cmd.Env, cmd.Stdout, cmd.Stderr = p.env, stdout, stderr
	cmd.Dir = filepath.Dir(p.stdout) // pulsub must not need the source tree
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.exited = cmd, make(chan struct{})
	go func() {
		p.exitErr = cmd.Wait()
		close(p.exited)
	}()
	return nil
}

func (p *Process) cleanUp() {
	if p.cmd == nil {
		return
	}
	if p.IsRunning() {
		assert.NoError(p.t, p.Terminate(), "stop pulsub")
	}
	logs := p.Logs()
	if report := firstRace(logs); report != "" {
		p.t.Errorf("pulsub has a data race:\n%s", report)
	}
	if p.t.Failed() {
		p.t.Logf("pulsub %v logged:\n%s", p.args, logs[max(0, len(logs)-shownLogMax):])
	}
	p.stopOrphanedPostgres()
}

// stopOrphanedPostgres lets pulsub itself deal with the Postgres that a killed
// run may have left, which would outlive the test and write to its folder.
func (p *Process) stopOrphanedPostgres() {
	wasKilled := !p.cmd.ProcessState.Exited()
	lockFiles, _ := filepath.Glob(filepath.Join(p.DataDir, "*", "postmaster.pid"))
	if wasKilled && len(lockFiles) > 0 && p.Launch() == nil {
		assert.NoError(p.t, p.Terminate(), "stop pulsub")
	}
}
