package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pulsub/pulsub/internal/testkit/proctest"
)

// lab is a folder, and the processes that work in it.
type lab struct {
	binary, dir string

	mu        sync.Mutex
	processes []*process
}

func newLab(ctx context.Context, binary string) (*lab, error) {
	dir, err := os.MkdirTemp("", "pulsub-scale-")
	if err != nil {
		return nil, err
	}
	l := &lab{binary: binary, dir: dir}
	err = os.Chmod(dir, 0o711) //nolint:gosec // Under root, Postgres may run as another user.
	if err == nil && binary == "" {
		l.binary = filepath.Join(dir, "pulsub")
		build := exec.CommandContext(ctx, "go", "build", "-o", l.binary, "github.com/pulsub/pulsub/cmd/pulsub") //nolint:gosec // The path is this function's own.
		build.Stderr = os.Stderr
		err = build.Run()
	}
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

// close stops the servers before what they stand on.
func (l *lab) close() error {
	var errs []error
	for _, p := range slices.Backward(l.processes) {
		errs = append(errs, p.stop())
	}
	return errors.Join(append(errs, os.RemoveAll(l.dir))...)
}

// process is one run of pulsub.
type process struct {
	cmd *exec.Cmd
	// output is the file that has both of its streams.
	output string
	exited chan struct{}
}

// start returns once isReady holds, which is given what the process has printed.
func (l *lab) start(ctx context.Context, args []string, isReady func(output string) bool) (*process, error) {
	output, err := os.CreateTemp(l.dir, "output-")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	// It is stopped in order, and not when ctx ends or by the terminal's Ctrl-C.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), l.binary, args...) //nolint:gosec // It runs what the user named.
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = proctest.Environ(), output, output, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, output: output.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // failure reads the outcome.
		close(p.exited)
	}()
	l.mu.Lock()
	l.processes = append(l.processes, p)
	l.mu.Unlock()
	return p, await(ctx, "pulsub "+args[0], 5*time.Millisecond, func() (bool, error) {
		select {
		case <-p.exited:
			return false, p.failure()
		default:
			return isReady(p.printed()), nil
		}
	})
}

func (p *process) printed() string {
	text, _ := os.ReadFile(p.output) // Without it the process never looks ready.
	return string(text)
}

func (p *process) failure() error {
	text := p.printed()
	return fmt.Errorf("pulsub %s ended with %s:\n%s", p.cmd.Args[1], p.cmd.ProcessState, text[max(len(text)-4096, 0):])
}

func (p *process) stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
	if <-p.exited; !p.cmd.ProcessState.Success() {
		return p.failure()
	}
	return nil
}

// local is a pulsub local.
type local struct {
	*process
	dataDir, databaseURL, endpoint string
}

// startLocal makes a data directory if it is given none.
func (l *lab) startLocal(ctx context.Context, dataDir string, flags ...string) (started local, err error) {
	if started.dataDir = dataDir; dataDir == "" {
		if started.dataDir, err = os.MkdirTemp(l.dir, ""); err != nil {
			return started, err
		}
	}
	started.process, err = l.start(ctx, append([]string{"local", "--data-dir", started.dataDir}, flags...), func(output string) bool {
		started.databaseURL, started.endpoint = valueOf(output, "PULSUB_DATABASE_URL"), valueOf(output, "PULSUB_PUBSUB_ENDPOINT")
		return started.endpoint != ""
	})
	return started, err
}

func valueOf(output, variable string) string {
	_, rest, _ := strings.Cut(output, variable+"=")
	if value, _, complete := strings.Cut(rest, "\n"); complete {
		return value
	}
	return ""
}
