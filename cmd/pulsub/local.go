package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pulsub/pulsub/internal/app/config"
	"github.com/pulsub/pulsub/internal/app/server"
)

func newLocalCommand() *cobra.Command {
	settings := config.Default()
	command := &cobra.Command{
		Use:   "local",
		Short: "Run only the embedded Postgres and Pub/Sub, for several replicas to share",
		Long: `Runs the embedded Postgres and Pub/Sub without the API. When they are ready it prints
PULSUB_DATABASE_URL and PULSUB_PUBSUB_ENDPOINT, which point a replica at them.
With --database-url it runs only Pub/Sub, stored in that database.`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			logger, err := configure(command, &settings, settings.CheckLocal)
			if err != nil {
				return err
			}
			ctx := command.Context()
			settings.LocalListen = cmp.Or(settings.LocalListen, "127.0.0.1:0") // The replicas need a port.
			local, err := server.StartLocal(ctx, settings, true, logger)
			if err != nil {
				return unlessSignalled(ctx, err)
			}
			// An outside database's URL may hold a password, and whoever gave it knows it.
			if settings.DatabaseURL == "" {
				_, err = fmt.Fprintf(command.OutOrStdout(), "%s=%s\n", config.Variable("database-url"), local.DatabaseURL)
			}
			if err == nil {
				_, err = fmt.Fprintf(command.OutOrStdout(), "%s=%s\n", config.Variable("pubsub-endpoint"), local.Google.Addr())
			}
			if err == nil {
				<-ctx.Done()
			}
			return errors.Join(err, shutDown(settings.ShutdownGrace, logger, local.Stop))
		},
	}
	settings.AddLocalFlags(command.Flags())
	return command
}
