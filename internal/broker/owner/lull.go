package owner

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar/policy"
)

// longestLull bounds the harm of a clock that is set.
const longestLull = time.Minute

// lull is a time in which a topic's policies have nothing to do, for as long as the topic does not change.
type lull struct {
	changes int64
	until   time.Time
}

func (t *Topic) isInLull(now time.Time) bool {
	return t.lull.changes == t.Changes() && now.Before(t.lull.until)
}

// enforceAndPlan looks ahead only for a topic that has not changed since the last round, so a busy one pays nothing.
func (t *Topic) enforceAndPlan(ctx context.Context, now time.Time) {
	changes := t.Changes()
	if t.enforce(ctx, now) && changes == t.lull.changes {
		t.lull.until = t.nextLapse(ctx, now)
	} else {
		t.lull = lull{changes: changes}
	}
}

// nextLapse is when the clock alone next makes a message too old for a policy, or earlier.
func (t *Topic) nextLapse(ctx context.Context, now time.Time) time.Time {
	v, policies, next := t.view.Load(), t.Policies(), now.Add(longestLull)
	consider := func(p *partition, offset int64, age time.Duration) {
		if age <= 0 {
			return
		}
		switch _, published, err := p.log.At(ctx, max(offset, p.log.Start().Offset)); {
		case err != nil:
			next = now
		case !published.IsZero() && published.Add(age).Before(next):
			next = published.Add(age)
		}
	}
	for index, p := range v.partitions {
		for _, s := range v.subscriptions {
			if standing, _ := s.Standing(index); standing.Backlog > 0 {
				consider(p, standing.Mark.Offset, policies.TTL)
				if quota := policies.AgeQuota; quota.Action == policy.EvictBacklog && s.IsDurable() {
					consider(p, standing.Mark.Offset, time.Duration(quota.Limit)*time.Second)
				}
			}
		}
		if start := p.log.Start().Offset; v.needed(p).Offset > start {
			consider(p, start, policies.Retention.ReadableFor())
		}
	}
	return next
}
