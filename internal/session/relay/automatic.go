package relay

import (
	"context"

	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session/client"
)

// AutoCreateTopic makes a name exist for a client that connects to it, as its namespace's policy says.
func (r *Relay) AutoCreateTopic(ctx context.Context, topic pulsar.Topic) error {
	// Only a missing partition of an existing topic can have an owner.
	return r.orAtOwner(ctx, r.config.Topics.AutoCreate(ctx, topic), func(ctx context.Context, peer *client.Client) error {
		return peer.AutoCreateTopic(auth.DelegateChange(ctx), topic)
	})
}
