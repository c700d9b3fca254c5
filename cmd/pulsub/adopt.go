package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pulsub/pulsub/internal/app/cli"
)

func newAdoptCommand() *cobra.Command {
	var target cli.Server
	var adoption cli.Adoption
	command := &cobra.Command{
		Use:     "adopt LITE_TOPIC PULSAR_NAME",
		Short:   "Give an existing Pub/Sub Lite topic and its subscriptions a Pulsar name",
		Example: "  pulsub adopt orders persistent://public/default/orders --direct spark --dry-run",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 2 {
				return cli.Usage(fmt.Errorf("expected %s", command.UseLine()))
			}
			server, err := cli.Dial(target)
			if err != nil {
				return err
			}
			defer server.Close()
			adoption.LiteTopic, adoption.Topic = args[0], args[1]
			return adoption.Run(command.Context(), server, command.OutOrStdout())
		},
	}
	flags := command.Flags()
	addServerFlags(flags, &target)
	flags.StringVar(&adoption.Cluster, "cluster", "", "the Lite `cluster` (default: the namespace's, or the only one that fits)")
	flags.StringSliceVar(&adoption.Direct, "direct", nil, "`subscriptions` that Lite's own clients go on reading")
	flags.StringSliceVar(&adoption.Skip, "skip", nil, "`subscriptions` that get no Pulsar name")
	flags.StringVar(&adoption.Routing, "routing", "", "`hash` of keys: sha256 as Lite's own publishers (the default), or pulsar")
	flags.BoolVar(&adoption.DryRun, "dry-run", false, "show what would be adopted, and change nothing")
	return command
}
