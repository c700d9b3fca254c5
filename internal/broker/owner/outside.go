package owner

import (
	"context"
	"errors"
	"time"

	"github.com/googleapis/gax-go/v2"
	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// On Lite anyone may publish, and a full partition drops messages. This file says when the owner looks for that.

const (
	parallelLooks = 64
	// The head may be this old for statistics, for the policies that act with the clock, and for a reader that waits.
	// After an outside publish a reader looks at every readerPoll, for busyFor.
	statsGlance  = 500 * time.Millisecond
	policyGlance = 5 * time.Second
	readerGlance = 500 * time.Millisecond
	readerPoll   = 100 * time.Millisecond
	busyFor      = time.Minute
	oldestWait   = 5 * time.Second
	// staleHead is the age from which statistics say how old they are.
	staleHead = 5 * time.Second
	// Calls that nobody waits for take at most 240 of the 600 a minute that Lite allows of each kind.
	backgroundCalls = 4
	backgroundBurst = 20
)

// numbering is nil for a topic that is not on Lite.
func (t *Topic) numbering(placement store.Placement) func(*ledger.Log) ledger.Numbering {
	if t.shared.Offsets() == nil {
		return nil
	}
	return (&ledger.LiteEnv{Reader: placement.Reader, Adopted: placement.Adopted, Follow: t.followIndex, Quota: t.owner.statsQuota, Logger: t.env.Logger}).Numbering
}

func (t *Topic) isIndexed() bool { return t.env.Numbering != nil }

// followIndex expires what Lite has dropped, and places adopted cursors.
func (t *Topic) followIndex(ctx context.Context, log *ledger.LiteIndex) error {
	v := t.view.Load()
	if p := v.partitions[log.Index]; p == nil || p.log != log.Log {
		return nil
	}
	errs := []error{v.expireDirect(log.Index, log.Start())}
	for name, s := range v.subscriptions {
		expired, err := s.FollowIndex(ctx, log.Index)
		if errs = append(errs, err); expired > 0 {
			t.droppedWarning.Do(func() {
				t.env.Logger.Warn("Lite has dropped unacknowledged messages, because the partition is full or their retention is over; they have expired",
					"subscription", name, "partition", log.Index, "messages", expired)
			})
		}
	}
	return errors.Join(errs...)
}

// LogsOf lists one partition's log, or for pulsar.NoPartition all.
func (t *Topic) LogsOf(index int) (logs []*ledger.Log) {
	v := t.view.Load()
	for _, p := range v.meta.Partitions {
		if pulsar.Overlap(index, p.Index) {
			logs = append(logs, v.partitions[p.Index].log)
		}
	}
	return logs
}

// CatchUp is for a request that acts on where logs end.
func (t *Topic) CatchUp(ctx context.Context, logs ...*ledger.Log) error {
	if !t.isIndexed() {
		return nil
	}
	return allWithin(ctx, ledger.CatchUpWait, parallelLooks, logs, func(ctx context.Context, log *ledger.Log) error { return log.CatchUp(ctx) })
}

// CheckOldest is for a request that acts on where logs start. If Lite does not say in time, they start where they did.
func (t *Topic) CheckOldest(ctx context.Context, logs []*ledger.Log) {
	if !t.isIndexed() {
		return
	}
	err := allWithin(ctx, oldestWait, parallelLooks, logs, func(ctx context.Context, log *ledger.Log) error {
		if log.Start().Offset == log.End().Offset {
			return nil
		}
		return log.Lite().CheckOldest(ctx)
	})
	if err != nil {
		t.env.Logger.Debug("asking for the oldest message failed", "error", err)
	}
}

// onFreshLog is onLog after a CatchUp.
func (o *Owner) onFreshLog(ctx context.Context, name pulsar.Topic, onParent error, act func(*Topic, *ledger.Log) error) error {
	return o.onLog(ctx, name, onParent, func(topic *Topic, log *ledger.Log) error {
		if err := topic.CatchUp(ctx, log); err != nil {
			return err
		}
		return act(topic, log)
	})
}

// RefreshEnds brings the partitions' figures up to date, as far as that takes only a moment. It tells when the
// oldest of their heads was seen, which is zero if one never was.
func (t *Topic) RefreshEnds(ctx context.Context, index int) (time.Time, error) {
	oldest := time.Now()
	if !t.isIndexed() {
		return oldest, nil
	}
	logs := t.LogsOf(index)
	for _, log := range logs {
		log.Lite().RefreshHead(statsGlance)
		log.Lite().RefreshOldest()
	}
	for _, log := range logs {
		seenAt, err := log.Lite().AwaitHead(ctx)
		if err != nil {
			return seenAt, err
		}
		if seenAt.Before(oldest) {
			oldest = seenAt
		}
	}
	return oldest, nil
}

// tendIndexes keeps a topic loaded while it is being indexed, and lets its policies see what others publish.
func (o *Owner) tendIndexes(ctx context.Context) {
	for gax.Sleep(ctx, time.Second) == nil {
		for _, topic := range o.loaded() {
			if !topic.isIndexed() {
				continue
			}
			for _, log := range topic.LogsOf(pulsar.NoPartition) {
				if topic.Policies().NeedsOwner() {
					log.Lite().RefreshHead(policyGlance)
				}
				if log.Lite().IsBehind() {
					topic.touch()
				}
			}
		}
	}
}

func glanceForReader(log *ledger.Log) {
	if time.Since(log.OutsidePublishSeenAt()) < busyFor {
		log.Lite().RefreshHead(readerPoll / 2)
	} else {
		log.Lite().RefreshHead(readerGlance)
	}
}

// pollHeads is for a follower that waits. No stream tells it of outside publishers, so it asks, and is told when to ask again.
func (t *Topic) pollHeads(logs []*ledger.Log) (again <-chan time.Time) {
	if !t.isIndexed() || len(logs) == 0 {
		return nil
	}
	for _, log := range logs {
		glanceForReader(log)
	}
	return time.After(readerPoll)
}

// FindOutside finds what Lite's own clients have published. It waits only a moment for that, since a later
// read can take the rest.
func (t *Topic) FindOutside(ctx context.Context, logs []*ledger.Log) error {
	if !t.isIndexed() {
		return nil
	}
	for _, log := range logs {
		glanceForReader(log)
	}
	for _, log := range logs {
		if _, err := log.Lite().AwaitHead(ctx); err != nil {
			return err
		}
	}
	return nil
}
