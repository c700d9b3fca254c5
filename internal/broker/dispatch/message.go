package dispatch

import (
	"cmp"
	"hash/fnv"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// ForeignLedger is in the id of a message that was put straight on the backend's topic. No real ledger has it.
const ForeignLedger = 0

// message is one that has arrived, or is parked, and whose acknowledgement is not yet durable.
type message struct {
	feed     *feed
	position pulsar.Position
	// offset means nothing for a foreign message.
	offset int64
	size   int
	// keyHash is 0 for a message without a key.
	keyHash   int64
	deliverAt time.Time
	// entry is nil once the message is parked, and ackID empty once the backend no longer holds it for us.
	entry            *pulsar.Entry
	ackID, serviceID string

	// order is its place among a feed's messages, which it keeps when it is given back.
	order        int64
	redeliveries int
	// deliveredAt is the first delivery, sentAt the one to holder, and dueAt the end of a delay.
	deliveredAt, sentAt, dueAt time.Time
	holder, nackedBy           *Consumer

	foreign bool
	// ahead is set for one that came from the backend and waits for an earlier one.
	ahead           bool
	parking, parked bool
	// acked is on its way into the cursor, and settled is in it.
	acked, settled bool
}

// inWindow stands in where a delivery has no ack id, by which a message takes its place in the window.
const inWindow = "-"

func arrived(f *feed, d *backend.Delivery) *message {
	m := &message{
		feed: f, position: d.Position, size: d.Size(), deliverAt: d.DeliverAt, foreign: d.Foreign,
		entry: new(d.Entry), ackID: cmp.Or(d.AckID, inWindow), serviceID: d.ServiceID,
	}
	if d.HasKey {
		// Parked messages keep this hash, so it is a stored format.
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(d.Key)) // It never fails.
		m.keyHash = int64(hash.Sum64()>>1) | 1
	}
	return m
}

func unparked(f *feed, p store.Parked) *message {
	m := &message{
		feed: f, position: cmp.Or(p.Position, f.log.PositionAt(p.Offset)), offset: p.Offset, size: p.Size, keyHash: p.KeyHash,
		redeliveries: p.Redeliveries, parked: true,
	}
	if p.DeliverAt != 0 {
		m.deliverAt = time.UnixMilli(p.DeliverAt)
	}
	return m
}

func (m *message) parkedKey() store.ParkedKey {
	return store.ParkedKey{SubscriptionID: m.feed.stored.ID, Offset: m.offset}
}

func (m *message) record() store.Parked {
	parked := store.Parked{
		ParkedKey: m.parkedKey(), Size: m.size, KeyHash: m.keyHash, DeliverAt: pulsar.Millis(m.deliverAt),
		Redeliveries: m.redeliveries, Entry: m.entry,
	}
	if !m.deliveredAt.IsZero() {
		parked.Redeliveries = max(parked.Redeliveries, 1)
	}
	return parked
}

func (m *message) id() pulsar.MessageID {
	return pulsar.MessageID{Position: m.position, Partition: m.feed.log.Index}
}

// delivery has no entry yet if the message is parked.
func (m *message) delivery() pulsar.Delivery {
	return pulsar.Delivery{Entry: m.entry, Partition: m.feed.log.Index, Redeliveries: m.redeliveries}
}

// setSettled ends all delivery of a message, whoever holds it.
func (m *message) setSettled(now time.Time) {
	if m.holder != nil {
		m.holder.release(now, m)
	}
	m.settled = true
}

func byOrder(a, b *message) int { return cmp.Compare(a.order, b.order) }

func byFeed(messages []*message) map[*feed][]*message {
	parts := map[*feed][]*message{}
	for _, m := range messages {
		parts[m.feed] = append(parts[m.feed], m)
	}
	return parts
}

// tally counts messages and their bytes.
type tally struct{ messages, bytes int }

func (t *tally) add(m *message)    { t.messages, t.bytes = t.messages+1, t.bytes+m.size }
func (t *tally) remove(m *message) { t.messages, t.bytes = t.messages-1, t.bytes-m.size }

func (t *tally) reached(limit tally) bool {
	return t.messages >= limit.messages || t.bytes >= limit.bytes
}
