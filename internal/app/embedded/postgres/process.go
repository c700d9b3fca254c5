package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/pulsub/pulsub/internal/base/parallel"
)

const (
	// outputGrace is how long a dead program's children may keep its output open.
	outputGrace = 200 * time.Millisecond
	// abortGrace is how long an immediate shutdown may take before SIGKILL.
	abortGrace = 2 * time.Second
)

// process is a running Postgres program.
type process struct {
	cmd     *exec.Cmd
	log     *logWriter
	exited  chan struct{}
	exitErr error // written before exited is closed
}

// spawn starts a program in a process group of its own, out of reach of the
// terminal's Ctrl-C: pulsub needs its database while it drains.
func spawn(as account, logger *slog.Logger, program string, args ...string) (*process, error) {
	p := &process{
		cmd:    as.command(context.Background(), program, args...),
		log:    &logWriter{logger: logger},
		exited: make(chan struct{}),
	}
	p.cmd.Stdout, p.cmd.Stderr = p.log, p.log
	p.cmd.WaitDelay = outputGrace
	p.cmd.SysProcAttr.Setpgid = true
	stopWithParent(p.cmd.SysProcAttr)

	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the thread that forked ends,
		// not the process. Holding the thread keeps Go from ending it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			p.exitErr = p.cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("run %s as %s: %w", program, as, err)
	}
	return p, nil
}

func (p *process) pid() int {
	return p.cmd.Process.Pid
}

// stop asks for Postgres' fast shutdown, and aborts when ctx ends.
func (p *process) stop(ctx context.Context) error {
	_ = p.cmd.Process.Signal(syscall.SIGINT) // fails only if it has exited
	if parallel.Await(ctx, p.exited) != nil {
		p.abort()
		return fmt.Errorf("embedded Postgres had no time for a clean shutdown, and will recover at its next start: %w", ctx.Err())
	}
	if !p.cmd.ProcessState.Success() {
		return p.failure("did not shut down cleanly")
	}
	return nil
}

// abort asks for Postgres' immediate shutdown, and waits for it.
func (p *process) abort() {
	_ = p.cmd.Process.Signal(syscall.SIGQUIT)
	select {
	case <-p.exited:
	case <-time.After(abortGrace):
		p.kill()
	}
}

// kill ends the program and its process group, and waits for it.
func (p *process) kill() {
	select {
	case <-p.exited: // its pid may be another's by now
	default:
		_ = syscall.Kill(-p.pid(), syscall.SIGKILL)
		<-p.exited
	}
}

// failure describes the end of a program that has exited, quoting its log.
func (p *process) failure(what string) error {
	return fmt.Errorf("%s %s (%s); its log ends:\n%s", filepath.Base(p.cmd.Path), what, p.cmd.ProcessState, p.log.tail())
}
