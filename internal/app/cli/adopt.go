package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// cursorsShown keeps a subscription on one line.
const cursorsShown = 16

// Adoption is the request of pulsub adopt.
type Adoption struct {
	Topic string `json:"topic"`
	topics.Adoption
}

// Run asks the server, and prints what it did or would do.
func (a Adoption) Run(ctx context.Context, server *client.Client, output io.Writer) error {
	// The two cannot be mistaken for each other in their full forms, so either order will do.
	if strings.Contains(a.LiteTopic, "://") || strings.HasPrefix(a.Topic, "projects/") && strings.Contains(a.Topic, "/locations/") {
		a.Topic, a.LiteTopic = a.LiteTopic, a.Topic
	}
	var adopted topics.Adopted
	if err := server.Call(ctx, http.MethodPost, "/pulsub/v1/adoptions", a, &adopted); err != nil {
		if pulsar.IsRefusal(err, pulsar.Invalid) {
			return Usage(err)
		}
		return err
	}
	verb := "Adopted"
	if adopted.DryRun {
		verb = "Would adopt"
	}
	report := fmt.Appendf(nil, "%s %s as %s\n  cluster %s, partitions %d, routing %s\n",
		verb, adopted.LiteTopic, adopted.Topic, adopted.Cluster, adopted.Partitions, adopted.Routing)
	for _, subscription := range adopted.Subscriptions {
		report = fmt.Appendf(report, "  subscription %s: %s", subscription.Name, subscription.Kind)
		if cursors := subscription.Cursors; len(cursors) > cursorsShown {
			report = fmt.Appendf(report, ", at offsets %v and %d more", cursors[:cursorsShown], len(cursors)-cursorsShown)
		} else if len(cursors) > 0 {
			report = fmt.Appendf(report, ", at offsets %v", cursors)
		}
		report = append(report, '\n')
	}
	_, err := output.Write(report)
	return err
}
