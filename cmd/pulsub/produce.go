package main

import (
	"github.com/spf13/cobra"

	"github.com/pulsub/pulsub/internal/app/cli"
)

const adapterHelp = `

A persistent:// topic goes through a pulsub server, and any other name straight to Google.
The adapter's flags, in brackets below, work in any letter case, and so does -T[E|V][+] [file].
With -TP or -S the adapter's defaults replace those shown here.`

func newProduceCommand() *cobra.Command {
	return newTransferCommand(&cobra.Command{
		Use:     "produce",
		Short:   "Publish the messages in a file or a pipe",
		Long:    "Publishes the messages in a file or a pipe, and exits with 0 once all are stored." + adapterHelp,
		Example: "  echo hello | pulsub produce --topic persistent://public/default/orders",
	}, []settingFlag{
		{"create-topic", "createTopic", "create a missing topic, if its namespace allows that; =false does not (default true)"},
		{"subscription-to-create", "subscriptionToCreate", "`name` of a subscription to create before publishing"},
		{"fail-on-error", "failOnError", "stop at the first message that fails; =false reports it and goes on (default true)"},
		{"error-topic", "errorTopic", "`topic` that takes a report of each failure"},
		{"hashing-scheme", "hashingScheme", "`name` of the keys' hash: JavaStringHash (the default) or Murmur3_32Hash"},
		{"max-outstanding", "maxOutstanding", "`count` of messages read and not yet stored (default 1000)"},
		{"publish-timeout", "publishTimeoutSeconds", "`seconds` for a message, or -1 for no limit (default 60)"},
		{"batch-count", "batchCount", "`count` of messages that completes a batch (default 100)"},
		{"batch-bytes", "batchBytes", "`bytes` that complete a batch (default 1000000)"},
		{"batch-delay-ms", "batchDelayMs", "`milliseconds` that a batch may wait to fill (default 10)"},
	}, "`file` to read (default: standard input)", cli.Produce)
}
