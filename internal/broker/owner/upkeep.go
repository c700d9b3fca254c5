package owner

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/broker/ledger"
)

// upkeep keeps a topic in step with its backend, beyond what each log's Numbering does: onPubSub, or onLite in lite*.go.
type upkeep interface {
	// CatchUp is for a request that acts on where logs end, and CheckOldest for one that acts on where they start.
	CatchUp(ctx context.Context, logs ...*ledger.Log) error
	CheckOldest(ctx context.Context, logs []*ledger.Log)
	// RefreshEnds brings the partitions' figures up to date, as far as that takes only a moment. It tells when the
	// oldest of their ends was seen, which is zero if one never was.
	RefreshEnds(ctx context.Context, index int) (time.Time, error)
	// AwaitOutsidePublishes waits a moment for what others than pulsub have published. RefreshOutsidePublishes does not wait.
	AwaitOutsidePublishes(ctx context.Context, logs []*ledger.Log) error
	RefreshOutsidePublishes()
	// pollOutsidePublishes is for a follower that waits. It says when to ask again, or gives nil if the logs' watchers see all.
	pollOutsidePublishes(logs []*ledger.Log) (again <-chan time.Time)

	// coverPolicies runs every second, and applyRetention at each round of housekeeping.
	coverPolicies(ctx context.Context, now time.Time) error
	applyRetention(ctx context.Context, now time.Time) error
	// ReleaseAcknowledged is for a subscription that is read by offsets. Call it within Exclusively.
	ReleaseAcknowledged(ctx context.Context, subscription string, logs []*ledger.Log)

	// observeDirect samples the direct subscriptions of topics that share this one's backend.
	observeDirect(ctx context.Context, topics []*Topic) error
	errOldSample(subscription string, age time.Duration) error
}

// onPubSub has nothing to look for, since no message there has a position that pulsub did not give it.
type onPubSub struct{ topic *Topic }

func (onPubSub) CatchUp(context.Context, ...*ledger.Log) error              { return nil }
func (onPubSub) CheckOldest(context.Context, []*ledger.Log)                 {}
func (onPubSub) RefreshEnds(context.Context, int) (time.Time, error)        { return time.Now(), nil }
func (onPubSub) AwaitOutsidePublishes(context.Context, []*ledger.Log) error { return nil }
func (onPubSub) RefreshOutsidePublishes()                                   {}
func (onPubSub) pollOutsidePublishes([]*ledger.Log) <-chan time.Time        { return nil }
