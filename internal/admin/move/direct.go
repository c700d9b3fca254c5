package move

import (
	"context"
	"errors"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// skipPatience bounds the acknowledging of what a direct subscription's readers have had. After it they get that again.
const skipPatience = 10 * time.Second

var skipWindow = backend.Window{Messages: 1000, Bytes: 4 << 20, AckDeadline: 10 * time.Second}

// placeDirect has a direct subscription's new resource deliver from its cursor. A seek goes by time, and so lands
// early. No dispatcher hides that from these readers, so what lies before the cursor is acknowledged here.
func (j *job) placeDirect(ctx context.Context, s pending) error {
	c := s.copy
	oldest, next := max(c.first.Offset, c.log.Start().Offset), min(s.mark, c.next)
	copiedAt, err := j.config.Store.CopiedAt(ctx, c.id, max(next-1, oldest))
	if err != nil || copiedAt.IsZero() {
		return err
	}
	if err := j.target.Seek(ctx, s.resource.ID, copiedAt.Add(-j.target.Timing().ClockSkew)); err != nil || next <= oldest {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, skipPatience)
	defer cancel()
	if err := j.ackThrough(limited, s, c.log.PositionAt(next-1)); err != nil && ctx.Err() == nil {
		j.config.Logger.Warn("a direct subscription's readers will get some messages again after the move",
			"topic", j.move.Topic, "subscription", s.Name, "error", err)
	}
	return ctx.Err()
}

// ackThrough acknowledges the messages up to and including a position, and hands back the later ones that come with them.
func (j *job) ackThrough(ctx context.Context, s pending, last pulsar.Position) error {
	streaming, endStream := context.WithCancel(ctx)
	defer endStream()
	stream, err := j.target.Open(streaming, s.copy.resource, s.resource.ID, skipWindow)
	if err != nil {
		return err
	}
	var later []string
	for reached := false; !reached && err == nil; {
		var deliveries []backend.Delivery
		if deliveries, err = stream.Receive(); err != nil {
			break
		}
		var had []string
		for _, d := range deliveries {
			at := d.Position
			if d.Foreign || at.Ledger > last.Ledger || at.Ledger == last.Ledger && at.Entry > last.Entry {
				later = append(later, d.AckID)
			} else {
				had, reached = append(had, d.AckID), reached || at == last
			}
		}
		if reached {
			endStream() // Before the acknowledgement makes room for more.
		}
		err = j.target.Ack(ctx, s.resource.ID, had)
	}
	endStream()
	return errors.Join(err, j.target.Extend(ctx, s.resource.ID, later, 0))
}
