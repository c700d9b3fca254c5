// Command pulsub answers Apache Pulsar's admin REST API, and keeps the messages in Google Cloud Pub/Sub.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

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
