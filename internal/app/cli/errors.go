// Package cli is what pulsub produce, consume and workers do. Their flags are in cmd/pulsub.
package cli

import (
	"errors"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// Exit codes. Scripts depend on them, and docs/use/cli.md lists them.
const (
	ExitFailure = 1
	// ExitUsage is a mistake in the flags or in a worker's spec. Nothing was done.
	ExitUsage = 2
	// ExitInput is a line or a frame that cannot be read. Of a file nothing was published, of a pipe what came before.
	ExitInput = 3
	// ExitNotFound is a missing topic, subscription or worker.
	ExitNotFound = 4
	// ExitUnavailable is a fault that a later try may not meet.
	ExitUnavailable = 5
	// ExitInterrupted and ExitClosedPipe are what a shell shows for SIGINT and SIGPIPE.
	ExitInterrupted = 130
	ExitClosedPipe  = 141
)

// Error is an error with its own exit code.
type Error struct {
	Code int
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// ExitCode tells a script what kind of error it was.
func ExitCode(err error) int {
	switch coded, ok := errors.AsType[*Error](err); {
	case ok:
		return coded.Code
	case pulsar.IsRefusal(err, pulsar.NotFound):
		return ExitNotFound
	case pulsar.IsRefusal(err, pulsar.Unavailable, pulsar.Internal):
		return ExitUnavailable
	}
	return ExitFailure
}

// Usage marks a mistake in the command line or the configuration. A nil error stays nil.
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return &Error{ExitUsage, err}
}
