package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/pulsub/pulsub/internal/app/cli"
)

func newRecoverCommand() *cobra.Command {
	var target cli.Server
	var recovery cli.Recovery
	command := &cobra.Command{
		Use:   "recover [TOPIC]",
		Short: "Take back what was made and published since the backup that the database was restored from",
		Long: `Takes back the topics, partitions and subscriptions that Google holds and the database lacks, and puts their
messages back into the ledgers under their old ids. A server that notices a restore does that by itself; this command
waits for it, tells the outcome, and fails if anything could not be taken back or is missing at Google. It covers all
topics unless one, or a namespace, is named. It needs a running server, deletes nothing, and can be interrupted and
repeated.`,
		Example: "  pulsub recover --dry-run\n  pulsub recover --namespace public/default --since 2026-01-31T03:00:00Z",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 1 || (len(args) == 1 && (recovery.Topic != "" || args[0] == "")) {
				return cli.Usage(errors.New("name one topic, or a --namespace, or neither for all topics"))
			}
			if len(args) == 1 {
				recovery.Topic = args[0]
			}
			server, err := cli.Dial(target)
			if err != nil {
				return err
			}
			defer server.Close()
			return recovery.Run(command.Context(), server, command.OutOrStdout())
		},
	}
	flags := command.Flags()
	addServerFlags(flags, &target)
	flags.StringVar(&recovery.Topic, "topic", "", "only this `topic`")
	flags.StringVar(&recovery.Namespace, "namespace", "", "only the topics of this `tenant/namespace`")
	flags.StringVar(&recovery.Since, "since", "", "a `time` at or before the backup, or how long ago, such as 36h (default: where the restored database ends)")
	flags.BoolVar(&recovery.DryRun, "dry-run", false, "count the messages, and put none back")
	flags.BoolVar(&recovery.AcceptLosses, "accept-losses", false, "give up what cannot be taken back, so that it fails neither this command nor the health check")
	return command
}
