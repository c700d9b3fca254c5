// Command pulsub answers Apache Pulsar's admin REST API, and keeps the messages in Google Cloud Pub/Sub.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"

	"github.com/pulsub/pulsub/internal/app/cli"
	"github.com/pulsub/pulsub/internal/base/version"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	err := newRootCommand().ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	code := cli.ExitCode(err)
	if isUsageError(err) {
		code = cli.ExitUsage
	}
	// A reader such as head closes its pipe on purpose.
	if code != cli.ExitClosedPipe {
		fmt.Fprintln(os.Stderr, "pulsub:", err)
	}
	return code
}

func newRootCommand() *cobra.Command {
	root := newServeCommand()
	root.Use, root.Version = "pulsub", version.String()
	root.Short = "Pulsar's admin API on Google Cloud Pub/Sub"
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetVersionTemplate("pulsub {{.Version}}\n")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return usageError{fmt.Errorf("%w; see %s --help", err, command.CommandPath())}
	})
	root.AddCommand(newServeCommand(), newDemoCommand(), newLocalCommand(), newReadyCommand(), newProduceCommand(), newConsumeCommand(), newWorkersCommand())
	root.AddCommand(newImportCommand(), newVerifyCommand(), newAdoptCommand(), newMoveCommand(), newRecoverCommand(), newTokenCommand())
	return root
}

// usageError is a mistake in the command line or the configuration.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func isUsageError(err error) bool {
	_, is := errors.AsType[usageError](err)
	return is
}

func noArguments(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageError{fmt.Errorf("unexpected %q; see %s --help", args[0], command.CommandPath())}
	}
	return nil
}

// gRPC's own pool clears a 1 MiB buffer for every message above 32 KiB. The pool can only be set during init.
func init() {
	pool, err := mem.NewBinaryTieredBufferPool(8, 12, 14, 15, 16, 17, 18, 19, 20, 21, 22)
	if err != nil {
		panic(err)
	}
	experimental.SetDefaultBufferPool(pool)
}
