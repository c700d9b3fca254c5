package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"

	"github.com/pulsub/pulsub/internal/app/config"
	"github.com/pulsub/pulsub/internal/app/server"
)

var quiet = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

// serveBackend prints where its services listen, and runs them until its input ends.
func serveBackend(ctx context.Context, capped bool) error {
	dir, err := os.MkdirTemp("", "pulsub-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	settings := config.Default()
	settings.DataDir, settings.LocalUnthrottled = dir, !capped
	local, err := server.StartLocal(ctx, settings, true, quiet)
	if err != nil {
		return err
	}
	fmt.Println(local.DatabaseURL, local.Google.Addr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, local.Stop(context.WithoutCancel(ctx)))
}

// runBesideBackend keeps the backend in a process of its own, so that its heap and its
// garbage collection are not counted as the workers'.
func runBesideBackend(ctx context.Context, o options) (err error) {
	if o.messages < 1 || o.rounds < 1 || o.window <= 0 || o.backlog < 0 {
		return errors.New("-messages, -rounds and -window must be positive, and -backlog not negative")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(self, "-backend", fmt.Sprint("-capped=", o.capped)) //nolint:gosec // This very program.
	child.Stderr = os.Stderr
	input, inputErr := child.StdinPipe()
	output, outputErr := child.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, input.Close(), child.Wait()) }()
	var databaseURL, endpoint string
	if _, err := fmt.Fscanln(output, &databaseURL, &endpoint); err != nil {
		return fmt.Errorf("start the backend: %w", err)
	}
	return run(ctx, o, databaseURL, endpoint, os.Stdout)
}
