package dispatch

import (
	"maps"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
)

// With maxConsumers, a subscription forgets those that hold nothing without waiting for them to go idle.
const maxConsumers = MaxWaiting

// shownClient is a consumer as statistics show it. One that receives has no connection to end, so it lingers.
type shownClient struct {
	since, lastSeen time.Time
	// partitions are those it has asked for, where pulsar.NoPartition stands for all.
	partitions map[int]bool
	waiting    map[*pulsar.ReceiveRequest]bool
	// receipts counts its open ones, and lent the messages under them.
	receipts, lent int
	attached       []*Consumer
	traffic        map[*feed]*deliveries
}

func (s *Subscription) show(client pulsar.Client, partition int) *shownClient {
	c := s.consumers[client]
	if c == nil {
		now := time.Now()
		if len(s.consumers) >= maxConsumers {
			s.forgetConsumers(now.Add(s.env.Timing.Idle))
		}
		c = &shownClient{since: now, partitions: map[int]bool{}, waiting: map[*pulsar.ReceiveRequest]bool{}, traffic: map[*feed]*deliveries{}}
		s.consumers[client] = c
	}
	c.partitions[partition] = true
	return c
}

func (c *shownClient) isIdle() bool {
	return len(c.waiting) == 0 && c.receipts == 0 && len(c.attached) == 0
}

func (s *Subscription) join(request *pulsar.ReceiveRequest) *shownClient {
	now := time.Now()
	c := s.show(request.Client, request.Partition)
	c.waiting[request] = true
	for _, f := range s.scope(request.Partition) {
		f.traffic.askedAt, f.activeAt = now, now
	}
	s.waiting++
	s.env.Changed()
	return c
}

func (s *Subscription) leave(c *shownClient, request *pulsar.ReceiveRequest) {
	delete(c.waiting, request)
	s.waiting--
	c.lastSeen = time.Now()
	s.lastUsed = c.lastSeen
	s.env.Changed()
}

func (s *Subscription) forgetConsumers(now time.Time) {
	maps.DeleteFunc(s.consumers, func(_ pulsar.Client, c *shownClient) bool {
		return c.isIdle() && now.Sub(c.lastSeen) >= s.env.Timing.Idle
	})
}

func (c *shownClient) trafficOf(f *feed) *deliveries {
	if c.traffic[f] == nil {
		c.traffic[f] = &deliveries{}
	}
	return c.traffic[f]
}

// deliveries measures what a feed, or one consumer of it, was given and did with it.
type deliveries struct {
	out, acks, redelivered stats.Meter
	unacked                int
	deliveredAt, ackedAt   time.Time
}

func (d *deliveries) delivered(now time.Time, messages []*message) {
	var all tally
	for _, m := range messages {
		all.add(m)
	}
	d.out.Add(now, int64(all.messages), int64(all.bytes))
	d.unacked, d.deliveredAt = d.unacked+len(messages), now
}

func (d *deliveries) acked(now time.Time, messages int) {
	d.acks.Add(now, int64(messages), 0)
	d.unacked, d.ackedAt = d.unacked-messages, now
}

func (d *deliveries) returned(now time.Time, messages int) {
	d.redelivered.Add(now, int64(messages), 0)
	d.unacked -= messages
}

// traffic is all that a feed measures.
type traffic struct {
	deliveries
	expired                         stats.Meter
	foreign                         int64
	askedAt, markMovedAt, expiredAt time.Time
	// oldest caches when the message at an offset was published.
	oldestOffset int64
	oldestAt     time.Time
}
