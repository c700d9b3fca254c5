package owner

// This file says which clients and cursors count for a topic's policies. docs/reference/policies.md has it as a table.

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/pulsub/pulsub/internal/broker/dispatch"
	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/broker/pace"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// paceEvery is how often a reader that has used up a dispatch rate looks again.
const paceEvery = 50 * time.Millisecond

// durable are the subscriptions whose backlogs count for quotas, and hold messages against retention.
func (v *view) durable() iter.Seq[*dispatch.Subscription] {
	return func(yield func(*dispatch.Subscription) bool) {
		for _, s := range v.subscriptions {
			if s.IsDurable() && !yield(s) {
				return
			}
		}
	}
}

// hasClient tells whether a connected client keeps the topic from being inactive. A pattern does not,
// or it would keep every topic that it has ever matched.
func (t *Topic) hasClient() bool {
	for _, s := range t.view.Load().subscriptions {
		if s.Connected(pulsar.NoPartition) > 0 && !s.HasOnlyPatterns() {
			return true
		}
	}
	return t.clients.count(pulsar.NoPartition) > 0
}

// checkRoomForProducer applies the limit on a partition's producers. One that attends does not count against
// its own name, under which a replica that has stopped answering may still show it.
func (t *Topic) checkRoomForProducer(p *Producer) error {
	limit, connected := t.Policies().MaxProducers, 0
	if limit <= 0 {
		return nil
	}
	for _, other := range t.clients.connectedTo(p.index) {
		if !p.attends || !other.attends || other.client.Name != p.client.Name || other.client.Tenant != p.client.Tenant {
			connected++
		}
	}
	if connected >= limit {
		return pulsar.Refuse(pulsar.Conflict, "Topic reached max producers limit")
	}
	return nil
}

// checkRoomForConsumer applies the limit on a partition's consumers, over all of its subscriptions. For a reader, s is nil.
func (t *Topic) checkRoomForConsumer(partition int, s *dispatch.Subscription, client pulsar.Client) error {
	limit := t.Policies().MaxConsumers
	if limit <= 0 || (s != nil && s.IsAttached(client)) {
		return nil
	}
	connected := t.Readers(partition)
	for _, other := range t.view.Load().subscriptions {
		connected += other.Connected(partition)
	}
	if connected >= limit {
		return pulsar.Refuse(pulsar.Conflict, "Topic reached max consumers limit")
	}
	return nil
}

// checkRoomForReader takes a reader for what it is in Pulsar: the Exclusive consumer of a subscription of its own.
func (t *Topic) checkRoomForReader(target catalog.Target, client pulsar.Client) error {
	policies := t.Policies()
	if err := dispatch.CheckType(policies, dispatch.Exclusive); err != nil {
		return fmt.Errorf("%w, which is a reader's", err)
	}
	for _, p := range target.Partitions {
		if limit := policies.MaxSubscriptions; limit > 0 && len(p.Subscriptions)+t.Readers(p.Index) >= limit {
			return pulsar.ErrMaxSubscriptions
		}
	}
	return t.checkRoomForConsumer(target.Index, nil, client)
}

// Readers counts a partition's readers, each of which is a subscription to the policies. A nil Topic has none.
func (t *Topic) Readers(partition int) int {
	if t == nil {
		return 0
	}
	return len(t.clients.readersOf(partition))
}

// readPaced is readRange within the dispatch rates, of which own is the subscription's. It gives nothing while one is used up.
// Sizes are known only after the read, so it goes by the average, and the budgets carry what that misses.
func (t *Topic) readPaced(ctx context.Context, log *ledger.Log, own *pace.Budget, from, to int64) ([]*pulsar.Entry, error) {
	policies, start, end := t.Policies(), log.Start(), log.End()
	size := (end.Bytes - start.Bytes) / max(end.Offset-start.Offset, 1)
	room := min(own.Room(time.Now, policies.SubscriptionDispatchRate, log.PublishRates, size),
		log.Dispatched.Room(time.Now, policies.DispatchRate, log.PublishRates, size))
	if room == 0 {
		return nil, nil
	}
	entries, err := t.readRange(ctx, log, from, min(to, from+room))
	for _, entry := range entries {
		own.Spend(policies.SubscriptionDispatchRate, entry.Size())
		log.Dispatched.Spend(policies.DispatchRate, entry.Size())
	}
	return entries, err
}
