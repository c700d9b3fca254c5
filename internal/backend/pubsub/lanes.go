package pubsub

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// publishLanes sends each lane on its own, since all messages of a request share one ordering key.
func (b *Backend) publishLanes(ctx context.Context, topic string, entries []pulsar.Entry) error {
	lanes := map[int][]pulsar.Entry{}
	for _, entry := range entries {
		lanes[entry.Lane] = append(lanes[entry.Lane], entry)
	}
	var group errgroup.Group
	for _, lane := range lanes {
		group.Go(func() error { return b.publishInOrder(ctx, topic, lane) })
	}
	return group.Wait()
}
