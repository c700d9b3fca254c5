package dispatch

import (
	"context"
	"time"
)

// unlease takes a message's ack id, if it has one, and makes room in the window.
func (f *feed) unlease(m *message) string {
	id := m.ackID
	if id != "" {
		m.ackID = ""
		f.leased.remove(m)
		f.stream.makeRoom()
	}
	return id
}

// acknowledge tells the backend to forget a message.
func (f *feed) acknowledge(m *message) {
	if id := f.unlease(m); id != "" && !f.discarded {
		f.source.ack(id)
	}
}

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

func (f *feed) extendLeases(now time.Time) {
	if now.Sub(f.extendedAt) < extendEvery {
		return
	}
	f.extendedAt = now
	var ids []string
	for _, m := range f.all() {
		if m.ackID != "" {
			ids = append(ids, m.ackID)
		}
	}
	if len(ids) > 0 {
		f.sub.background(func(ctx context.Context) { f.source.extend(ctx, ids, lease) })
	}
}

// extend is best effort: a lease that runs out costs only a duplicate.
func (f pubSubSource) extend(ctx context.Context, ids []string, by time.Duration) {
	if err := f.sub.env.Backend.Extend(ctx, f.stored.Resource, ids, by); err != nil {
		f.sub.env.Logger.Debug("extending leases failed", "resource", f.stored.Resource, "error", err)
	}
}
