package owner

import (
	"context"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// Backlog is what a subscription has not acknowledged of one partition.
type Backlog struct {
	Messages int64
	// First and Last mean nothing without messages.
	First, Last pulsar.Position
}

// Backlog counts a subscription's backlog and finds its ends.
func (o *Owner) Backlog(ctx context.Context, name pulsar.Topic, subscription string) (backlog Backlog, err error) {
	err = o.command(ctx, name, subscription, pulsar.ErrAnalyzeOnParent, func(c command) error {
		log := c.logs[0]
		// Consumers may acknowledge meanwhile, which moves a place in the backlog past the end.
		at := func(place int64) pulsar.Position {
			return log.PositionAt(min(c.subscription.Unacked(log.Index, place), log.End().Offset-1))
		}
		if progress, _ := c.subscription.Progress(log.Index); progress.Backlog > 0 {
			backlog = Backlog{Messages: progress.Backlog, First: at(0), Last: at(progress.Backlog - 1)}
		}
		return nil
	})
	return backlog, err
}

// BytesFrom is the size of the retained messages at or after a position.
func (o *Owner) BytesFrom(ctx context.Context, name pulsar.Topic, from pulsar.Position) (bytes int64, err error) {
	err = o.onFreshLog(ctx, name, pulsar.ErrBacklogSizeOnParent, func(_ *Topic, log *ledger.Log) error {
		point, _, err := log.At(ctx, max(log.OffsetFrom(from), log.Start().Offset))
		bytes = log.End().Bytes - point.Bytes
		return err
	})
	return bytes, err
}
