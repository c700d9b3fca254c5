package dispatch

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/ledger"
)

// pubSubSource keeps Google's subscription in step by acknowledgements, and goes back by seeks.
type pubSubSource struct{ *feed }

func (f pubSubSource) open(ctx context.Context, reader *stream, _ func()) (backend.Stream, error) {
	window := backend.Window{Messages: reader.window.messages, Bytes: reader.window.bytes, AckDeadline: ackDeadline}
	return f.sub.env.Backend.Open(ctx, f.log.Resource, f.stored.Resource, window)
}

func (f pubSubSource) skipTrimmed()                     { f.skipExceptParked(f.log.Start(), f.parkedBeforeStart(0)) }
func (f pubSubSource) backlog() (messages, bytes int64) { return f.cursor.Backlog(f.log.End()) }
func (pubSubSource) markMoved()                         {}

// ack gathers acknowledgements while a call is in flight.
func (f pubSubSource) ack(id string) {
	if f.acks = append(f.acks, id); !f.acking {
		f.acking = true
		f.sub.background(f.sendAcks)
	}
}

func (f pubSubSource) sendAcks(ctx context.Context) {
	for {
		f.sub.mu.Lock()
		ids := f.acks
		f.acks, f.acking = nil, len(ids) > 0
		f.sub.mu.Unlock()
		if len(ids) == 0 {
			return
		}
		// A lost acknowledgement costs only a duplicate, which the cursor drops.
		if err := f.sub.env.Backend.Ack(ctx, f.stored.Resource, ids); err != nil {
			f.sub.env.Logger.Debug("acknowledging to the backend failed", "resource", f.stored.Resource, "error", err)
		}
	}
}

// extend is best effort: an ack deadline that passes costs only a duplicate.
func (f pubSubSource) extend(ctx context.Context, ids []string, by time.Duration) {
	if err := f.sub.env.Backend.Extend(ctx, f.stored.Resource, ids, by); err != nil {
		f.sub.env.Logger.Debug("extending ack deadlines failed", "resource", f.stored.Resource, "error", err)
	}
}

// seek aims before the first message that only the backend holds, unless that is before notBefore.
func (f pubSubSource) seek(margin time.Duration, notBefore time.Time) {
	from := f.frontier
	for _, m := range f.held {
		if m.ackID != "" && !m.settled {
			from = min(from, m.offset)
		}
	}
	f.gap.reading = true
	// Ending the stream ends the seek too, which would otherwise land on top of a reset's.
	ctx, last := f.stream.ctx, max(f.log.End().Offset-1, 0)
	f.sub.tasks.Go(func() {
		f.afterSeek(ctx, f.log.Rewind(ctx, f.stored.Resource, min(from, last), ledger.RewindOptions{Margin: margin, NotBefore: notBefore}))
	})
}

func (f pubSubSource) afterSeek(streaming context.Context, err error) {
	f.sub.mu.Lock()
	defer f.sub.mu.Unlock()
	f.gap.reading = false
	if streaming.Err() != nil || f.stream == nil {
		return
	}
	if err != nil {
		f.sub.env.Logger.Warn("seeking failed", "resource", f.stored.Resource, "error", err)
		return
	}
	// Later messages that fill the window would keep the missing one out. They come again after it.
	// Under order per key they might not, so there relaxOrder makes the room.
	if !f.isHalfFull() || f.sub.env.OrderPerKey {
		return
	}
	var ids []string
	for _, m := range f.held {
		if m.ahead {
			ids = append(ids, f.takeAckID(m))
			f.drop(m)
		}
	}
	f.sub.background(func(ctx context.Context) { f.extend(ctx, ids, 0) })
}

// expireDropped gives up the missing messages that are past the topic's retention, since no seek can bring those. It
// comes only after minutes of seeks, because the subscription itself may hold them for longer.
func (f pubSubSource) expireDropped() {
	ctx, missingUntil := f.stream.ctx, f.log.End().Offset
	for offset := range f.held {
		if offset >= f.frontier {
			missingUntil = min(missingUntil, offset)
		}
	}
	f.sub.tasks.Go(func() {
		var expired int64
		retained, err := f.log.Earliest(ctx, time.Now())
		if err == nil {
			expired, err = f.sub.Advance(ctx, Expired, Target{Partition: f.log.Index, Offset: min(missingUntil, retained.Offset)})
		}
		if expired > 0 || (err != nil && ctx.Err() == nil) {
			f.sub.env.Logger.Warn("expiring unacknowledged messages that Google has dropped", "resource", f.stored.Resource, "messages", expired, "error", err)
		}
	})
}
