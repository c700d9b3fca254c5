package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/broker/pace"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
)

// isOpen tells whether the policies let the feed lend one more message now.
func (f *feed) isOpen() bool {
	policies := f.sub.env.Policies()
	return !f.paused && f.sub.env.Owned() && !f.isBlocked() &&
		f.dispatched.AllowsAbove(time.Now, policies.SubscriptionDispatchRate, f.log.PublishRates) &&
		f.log.Dispatched.AllowsAbove(time.Now, policies.DispatchRate, f.log.PublishRates)
}

// isBlocked applies the limit on a subscription's unacknowledged messages. As in Pulsar, the types with one reader have none.
func (f *feed) isBlocked() bool {
	limit := f.sub.env.Policies().MaxUnackedPerSubscription
	return limit > 0 && f.active == nil && f.lent >= limit
}

// lend counts a message that leaves the queues for a consumer. Whoever takes it back lowers lent.
func (f *feed) lend(m *message) {
	policies := f.sub.env.Policies()
	f.lent++
	f.dispatched.Spend(policies.SubscriptionDispatchRate, m.size)
	f.log.Dispatched.Spend(policies.DispatchRate, m.size)
}

// Budget is what the subscription has spent of its dispatch rate in a partition, or nil if it is not there.
func (s *Subscription) Budget(partition int) (budget *pace.Budget) {
	s.onFeed(partition, func(f *feed) { budget = &f.dispatched })
	return budget
}

func (s *Subscription) isDurable() bool { return len(s.feeds) == 0 || !s.feeds[0].stored.NonDurable }

// IsDurable is false for a subscription that goes with its last consumer.
func (s *Subscription) IsDurable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isDurable()
}

// HasOnlyPatterns tells whether the subscription has consumers, and none of them has named the topic.
func (s *Subscription) HasOnlyPatterns() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.attached) > 0 && s.waiting == 0 && !slices.ContainsFunc(s.attached, func(c *Consumer) bool { return !c.options.ByPattern })
}

// CheckType refuses a consumer of a type that the policies do not allow.
func CheckType(policies *policy.Effective, wanted Type) error {
	if len(policies.SubscriptionTypes) > 0 && !slices.Contains(policies.SubscriptionTypes, string(wanted)) {
		return pulsar.Refuse(pulsar.Forbidden, "The topic's policy does not allow the subscription type %s", wanted)
	}
	return nil
}

// maxUnacked is how many messages one consumer of a type may hold. As in Pulsar, the policy is for durable subscriptions.
func (s *Subscription) maxUnacked(kind Type) int {
	if limit := s.env.Policies().MaxUnackedPerConsumer; limit > 0 && !kind.hasOneReader() && s.isDurable() {
		return min(limit, MaxUnacked)
	}
	return MaxUnacked
}

// checkAdmission refuses a consumer that the policies, or the consumers that are there, leave no room for.
func (s *Subscription) checkAdmission(client pulsar.Client, partition int, wanted Type) error {
	policies := s.env.Policies()
	if err := cmp.Or(CheckType(policies, wanted), s.checkCompatible(partition, wanted)); err != nil {
		return err
	}
	if limit := policies.MaxConsumersPerSubscription; limit > 0 && !s.isAttached(client) && s.connected(partition) >= limit {
		return pulsar.Refuse(pulsar.Conflict, "Subscription reached max consumers limit")
	}
	return nil
}

// isAttached tells whether a client is connected already. A worker is, and its receives do not count again.
func (s *Subscription) isAttached(client pulsar.Client) bool {
	c := s.consumers[client]
	return c != nil && len(c.attached) > 0
}

// IsAttached tells whether a client is one of the consumers that stay connected.
func (s *Subscription) IsAttached(client pulsar.Client) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isAttached(client)
}

// activityStep is how stale the stored time of a subscription's last consumer may get.
const activityStep = time.Minute

// NoteActivity counts the time until now as active for the partitions that have a consumer.
func (s *Subscription) NoteActivity(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var writes store.Writes
	for _, f := range s.feeds {
		if f.lent > 0 || s.connected(f.log.Index) > 0 {
			f.activeAt = now
		}
		if f.activeAt.Sub(f.activeStoredAt) > activityStep {
			f.activeStoredAt = f.activeAt
			writes.Cursors = append(writes.Cursors, f.record())
		}
	}
	if len(writes.Cursors) > 0 && !s.closed {
		s.env.Journal.Write(writes, nil)
	}
}

// PoliciesChanged has the subscription follow the topic's new policies at once.
func (s *Subscription) PoliciesChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.feeds {
		f.reconsiderDelays()
	}
	s.announce()
}
