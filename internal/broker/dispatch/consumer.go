package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
)

const (
	// MaxAttached bounds the consumers that stay connected to one subscription.
	MaxAttached = 1000
	// MaxUnacked is how many messages one of them may hold before it gets no more, whatever its permits.
	MaxUnacked = policy.MaxUnacked
	maxPermits = 1 << 30
)

// Type is how a subscription shares its messages among the consumers that stay connected.
type Type string

// Pulsar's four types. Receive counts as Shared.
const (
	Exclusive Type = "Exclusive"
	Shared    Type = "Shared"
	Failover  Type = "Failover"
	KeyShared Type = "Key_Shared"
)

// hasOneReader tells whether each partition goes to one consumer. As in Pulsar, such types ignore delivery times.
func (t Type) hasOneReader() bool { return t == Exclusive || t == Failover }

// Options describe a consumer that stays connected.
type Options struct {
	// Client should differ between consumers, as an address with its port does: statistics go by it.
	Client pulsar.Client
	Type   Type
	// Priority 0 is the highest. It counts for Shared and Failover.
	Priority int
	// AckTimeout, unless zero, is how long a message may go unacknowledged before it is delivered again.
	AckTimeout time.Duration
	// NackDelay is how long a message waits after Nack.
	NackDelay time.Duration
	// Window, unless zero, is the consumer's first permits, and makes each message return its permit when it
	// leaves the consumer: by Ack, Nack, the ack timeout or a failover. So at most that many are outstanding.
	Window int
	// ByPattern says that the consumer did not name the topic.
	ByPattern bool
}

// Consumer is one that stays connected, and is pushed as many messages as it has permits.
// One goroutine calls Next; the other methods are for any.
type Consumer struct {
	sub       *Subscription
	options   Options
	partition int
	shown     *shownClient
	// seed places the consumer in Key_Shared's hashing.
	seed uint64
	news chan struct{}

	// The subscription's lock guards the rest.
	permits int
	// servedAt is the subscription's count of pushed messages at this consumer's last.
	servedAt int64
	// out are all the messages that it holds, and queue those of them that Next has yet to return.
	out    map[pulsar.MessageID]*message
	queue  []*message
	closed bool
}

// Subscribe connects a consumer to one partition, or for pulsar.NoPartition to all, present and future.
func (s *Subscription) Subscribe(partition int, options Options) (*Consumer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.draining || len(s.scope(partition)) == 0 {
		return nil, ErrGone
	}
	if len(s.attached) >= MaxAttached {
		return nil, pulsar.Refuse(pulsar.Unavailable, "The subscription has the limit of %d consumers already", MaxAttached)
	}
	if err := s.checkAdmission(options.Client, partition, options.Type); err != nil {
		return nil, err
	}
	c := &Consumer{
		sub: s, options: options, partition: partition, shown: s.show(options.Client, partition),
		seed: uint64(ledger.NewID(0)), news: make(chan struct{}, 1), out: map[pulsar.MessageID]*message{},
	}
	c.shown.attached = append(c.shown.attached, c)
	s.attached = append(s.attached, c)
	s.regroup()
	c.permit(options.Window)
	return c, nil
}

// checkCompatible refuses a consumer that cannot share a partition with those that are there.
func (s *Subscription) checkCompatible(partition int, wanted Type) error {
	for _, other := range s.attached {
		switch {
		case !pulsar.Overlap(other.partition, partition):
		case other.options.Type != wanted:
			return pulsar.Refuse(pulsar.Conflict, "Subscription is of different type: its connected consumers are %s", other.options.Type)
		case wanted == Exclusive:
			return pulsar.ErrExclusiveBusy
		}
	}
	if wanted != Shared && s.waitingOn(partition) > 0 {
		return pulsar.Refuse(pulsar.Conflict, "Subscription is of different type: its connected consumers are %s", Shared)
	}
	return nil
}

// Permit lets the consumer be given that many more messages. See also Options.Window.
func (c *Consumer) Permit(messages int) {
	c.sub.mu.Lock()
	defer c.sub.mu.Unlock()
	c.permit(messages)
}

func (c *Consumer) permit(messages int) {
	s := c.sub
	if c.closed || s.closed || messages <= 0 {
		return
	}
	if c.permits == 0 {
		s.openStreams(s.scope(c.partition))
	}
	c.permits = min(c.permits+min(messages, maxPermits), maxPermits)
	s.lastUsed = time.Now()
	s.announce()
}

// Next waits for the consumer's next messages. It fails with ErrGone once the subscription has been
// deleted, the topic has been unloaded, the server is stopping, or the consumer is closed.
func (c *Consumer) Next(ctx context.Context) ([]pulsar.Delivery, error) {
	for {
		messages, deliveries, err := c.takeQueued()
		if err != nil {
			return nil, err
		}
		if len(messages) > 0 {
			return deliveries, c.sub.fetchParked(ctx, messages, deliveries)
		}
		select {
		case <-c.news:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *Consumer) takeQueued() (messages []*message, deliveries []pulsar.Delivery, err error) {
	s := c.sub
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.closed || s.closed || s.draining || len(s.scope(c.partition)) == 0 {
		return nil, nil, ErrGone
	}
	var taken tally
	now := time.Now()
	for len(c.queue) > 0 && !taken.reached(tally{messages: MaxUnacked, bytes: maxDeliveryBytes}) {
		m := c.queue[0]
		c.queue[0], c.queue = nil, c.queue[1:]
		m.sentAt = now
		taken.add(m)
		messages, deliveries = append(messages, m), append(deliveries, m.delivery())
	}
	s.countDelivered(now, c.shown, messages)
	return messages, deliveries, nil
}

func (c *Consumer) signal() {
	select {
	case c.news <- struct{}{}:
	default:
	}
}

// Ack acknowledges a message, without waiting until that is durable. As in Pulsar, it may be one that this
// consumer no longer holds, or that an earlier connection was given. An id that is not in hand is ignored.
func (c *Consumer) Ack(id pulsar.MessageID) {
	s := c.sub
	s.mu.Lock()
	defer s.mu.Unlock()
	m := c.out[id]
	if m == nil {
		m = c.findElsewhere(id)
	}
	if m == nil || m.settled || m.acked || m.feed.paused || s.streaming == nil {
		return
	}
	if holder := m.holder; holder != nil {
		if holder.letGo(m) {
			m.feed.traffic.acked(time.Now(), 1)
			holder.shown.trafficOf(m.feed).acked(time.Now(), 1)
		}
	} else if !m.feed.withdraw(m) {
		return // It is out under a receipt, or has not been released yet.
	}
	m.acked = true
	s.acked = append(s.acked, m)
	s.nudge()
}

func (c *Consumer) findElsewhere(id pulsar.MessageID) *message {
	at, found := c.sub.find(id.Partition)
	if !found || !pulsar.Overlap(c.partition, id.Partition) {
		return nil
	}
	f := c.sub.feeds[at]
	if offset, standing := f.log.Locate(id.Position); standing == ledger.Committed {
		return f.held[offset]
	}
	return nil
}

// storeAcks writes the acknowledgements that have gathered, each cursor once.
func (s *Subscription) storeAcks() {
	if len(s.acked) == 0 {
		return
	}
	var writes store.Writes
	now := time.Now()
	for f, part := range byFeed(s.acked) {
		f.settle(now, part, &writes)
	}
	s.store(writes, s.acked, make(chan error, 1))
	s.acked = nil
}

// Nack has a message delivered again after the consumer's NackDelay. It affects no other message.
func (c *Consumer) Nack(id pulsar.MessageID) {
	c.sub.mu.Lock()
	defer c.sub.mu.Unlock()
	m := c.out[id]
	if m == nil || m.sentAt.IsZero() {
		return
	}
	m.redeliveries++
	if c.options.NackDelay <= 0 {
		c.recall([]*message{m})
		return
	}
	c.release(time.Now(), m)
	m.nackedBy = c
	m.feed.delay(m, time.Now().Add(c.options.NackDelay))
	c.sub.announce()
}

// expire takes back the messages that have gone unacknowledged for too long.
func (c *Consumer) expire(now time.Time) {
	if c.options.AckTimeout <= 0 {
		return
	}
	c.recallIf(func(m *message) bool {
		overdue := !m.sentAt.IsZero() && now.Sub(m.sentAt) >= c.options.AckTimeout
		if overdue {
			m.redeliveries++
		}
		return overdue
	})
}

func (c *Consumer) recallIf(match func(*message) bool) {
	var messages []*message
	for _, m := range c.out {
		if match(m) {
			messages = append(messages, m)
		}
	}
	if len(messages) > 0 {
		c.recall(messages)
	}
}

// recall takes messages from the consumer, to be delivered again at once.
func (c *Consumer) recall(messages []*message) {
	now := time.Now()
	for _, m := range messages {
		c.release(now, m)
	}
	c.sub.giveBack(messages)
}

func (c *Consumer) release(now time.Time, m *message) {
	if c.letGo(m) {
		m.feed.traffic.returned(now, 1)
		c.shown.trafficOf(m.feed).returned(now, 1)
	}
}

// letGo ends the consumer's hold on a message, and tells whether Next had returned it.
func (c *Consumer) letGo(m *message) (sent bool) {
	delete(c.out, m.id())
	m.feed.lent--
	m.feed.keys.release(m)
	sent, m.sentAt, m.holder = !m.sentAt.IsZero(), time.Time{}, nil
	if !sent {
		at := slices.Index(c.queue, m)
		c.queue = slices.Delete(c.queue, at, at+1)
	}
	if !sent || c.options.Window > 0 {
		c.permits++
	}
	return sent
}

// AtEnd tells whether all of the consumer's partitions are terminated, and it has been given all their messages.
func (c *Consumer) AtEnd() bool {
	c.sub.mu.Lock()
	defer c.sub.mu.Unlock()
	return len(c.queue) == 0 && !slices.ContainsFunc(c.sub.scope(c.partition), func(f *feed) bool {
		return !f.log.IsTerminated() || f.frontier < f.log.End().Offset || f.queued()+len(f.delayed) > 0
	})
}

// Close disconnects the consumer. What it holds or has nacked goes to the others at once.
func (c *Consumer) Close() {
	s := c.sub
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	c.signal()
	s.storeAcks()
	c.recallIf(func(*message) bool { return true })
	isThis := func(other *Consumer) bool { return other == c }
	s.attached, c.shown.attached = slices.DeleteFunc(s.attached, isThis), slices.DeleteFunc(c.shown.attached, isThis)
	if c.shown.isIdle() && s.consumers[c.options.Client] == c.shown {
		delete(s.consumers, c.options.Client)
	}
	for _, f := range s.scope(c.partition) {
		f.activeAt = time.Now()
		f.endDelays(func(m *message) bool { return m.nackedBy == c })
	}
	s.lastUsed = time.Now()
	s.regroup()
}
