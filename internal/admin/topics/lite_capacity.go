package topics

import (
	"cmp"
	"context"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30

	// CapacityRanges says what can be set.
	CapacityRanges = "publishMiBPerSec (4 to 16), subscribeMiBPerSec (4 to 32) and storageGiB (30 or more)"
)

// Capacity is what each partition of a topic on Lite can take, and how close the fullest or busiest comes to it.
// The four warning figures have the names of Lite's own metrics, and are nil where they are unknown.
type Capacity struct {
	backend.Capacity
	// BacklogQuotaBytes should stay well under StorageQuotaByteLimit, at which Lite drops the oldest messages.
	BacklogQuotaBytes     *int64 `json:"backlogQuotaBytes"`
	StorageQuotaByteLimit int64  `json:"storageQuotaByteLimit"`
	// At a utilisation of 1 Lite throttles.
	PublishQuotaUtilization   *float64 `json:"publishQuotaUtilization"`
	SubscribeQuotaUtilization *float64 `json:"subscribeQuotaUtilization"`
}

// CapacityChange names the figures to change.
type CapacityChange struct {
	PublishMiBPerSec, SubscribeMiBPerSec, StorageGiB *float64
}

func (c CapacityChange) check() (wanted backend.Capacity, err error) {
	figure := func(name string, value *float64, least, most int) int {
		if value == nil {
			return 0
		}
		if *value < float64(least) || *value > float64(most) || *value != float64(int(*value)) {
			err = cmp.Or[error](err, pulsar.Refuse(pulsar.Invalid, "%s must be a whole number from %d to %d, not %v", name, least, most, *value))
			return 0
		}
		return int(*value)
	}
	wanted.PublishMiBPerSec = figure("publishMiBPerSec", c.PublishMiBPerSec, 4, 16)
	wanted.SubscribeMiBPerSec = figure("subscribeMiBPerSec", c.SubscribeMiBPerSec, 4, 32)
	// Lite documents no most. This one is fifty times a region's default quota.
	wanted.StorageGiB = int64(figure("storageGiB", c.StorageGiB, 30, 1<<20))
	if c == (CapacityChange{}) {
		err = pulsar.Refuse(pulsar.Invalid, "The request must name at least one of %s", CapacityRanges)
	}
	return wanted, err
}

func (s *Service) resolveOnLite(ctx context.Context, name pulsar.Topic) (catalog.Target, error) {
	target, err := s.config.Catalog.Resolve(ctx, name)
	if err == nil && !target.Topic.Placement.IsLite() {
		err = pulsar.Refuse(pulsar.Precondition, "%s is on Pub/Sub, which scales by itself: only a topic on Pub/Sub Lite has a capacity", name)
	}
	return target, err
}

// Capacity answers from the catalog and the topic's statistics, with no call to Lite. For one partition's name the
// warning figures are that partition's. Like statistics, it fails with a replica.ElsewhereError on another replica.
func (s *Service) Capacity(ctx context.Context, name pulsar.Topic) (*Capacity, error) {
	target, err := s.resolveOnLite(ctx, name)
	if err != nil {
		return nil, err
	}
	peak, err := s.config.Owner.Peak(ctx, name)
	if err != nil {
		return nil, err
	}
	return NewCapacity(target.Topic, peak), nil
}

// NewCapacity holds a Lite topic's traffic against its recorded capacity.
func NewCapacity(topic *store.Topic, peak owner.Peak) *Capacity {
	share := func(bytesPerSecond *float64, mebibytes int) *float64 {
		if bytesPerSecond == nil {
			return nil
		}
		return new(*bytesPerSecond / float64(mebibytes*mebibyte))
	}
	provisioned := topic.Backing.Capacity
	return &Capacity{
		Capacity:          provisioned,
		BacklogQuotaBytes: peak.BacklogBytes, StorageQuotaByteLimit: provisioned.StorageGiB * gibibyte,
		PublishQuotaUtilization:   share(&peak.BytesInPerSecond, provisioned.PublishMiBPerSec),
		SubscribeQuotaUtilization: share(peak.BytesOutPerSecond, provisioned.SubscribeMiBPerSec),
	}
}

// SetCapacity changes the figures that are named, for all of a topic's partitions, and gives the result.
func (s *Service) SetCapacity(ctx context.Context, name pulsar.Topic, figures CapacityChange) (*Capacity, error) {
	_, err := s.run(ctx, name, func(ctx context.Context, _ catalog.Target) (*change, error) {
		target, err := s.resolveOnLite(ctx, name)
		if err != nil {
			return nil, err
		}
		if target.Index != pulsar.NoPartition {
			return nil, pulsar.Refuse(pulsar.Precondition, "All partitions have the same capacity: set it on %s", target.Topic.Name)
		}
		wanted, err := figures.check()
		if err != nil {
			return nil, err
		}
		return nil, s.applyCapacity(ctx, target.Topic, wanted)
	})
	if err != nil {
		return nil, err
	}
	return s.Capacity(ctx, name)
}

// applyCapacity runs on the topic's owner, so that changes are recorded in the order in which Lite took them.
func (s *Service) applyCapacity(ctx context.Context, topic *store.Topic, wanted backend.Capacity) error {
	if _, err := s.config.Owner.Load(ctx, topic); err != nil {
		return err
	}
	// A tool that applies the same settings again and again then uses next to no quota.
	described, err := s.recordCapacity(ctx, topic)
	if has := described.Capacity; err != nil || has == (backend.Capacity{
		PublishMiBPerSec:   cmp.Or(wanted.PublishMiBPerSec, has.PublishMiBPerSec),
		SubscribeMiBPerSec: cmp.Or(wanted.SubscribeMiBPerSec, has.SubscribeMiBPerSec),
		StorageGiB:         cmp.Or(wanted.StorageGiB, has.StorageGiB),
	}) {
		return err
	}
	reached, err := s.config.Backends.At(topic.Placement)
	if err != nil {
		return err
	}
	// The record follows Lite also if the caller gives up.
	if err := reached.Offsets().SetCapacity(s.tasks.Context(), topic.Placement.Whole, wanted); err != nil { //nolint:contextcheck // See above.
		return err
	}
	_, err = s.recordCapacity(s.tasks.Context(), topic) //nolint:contextcheck // See above.
	return err
}

// recordCapacity reads a topic at Lite, and brings the catalog's record of its capacity up to date.
func (s *Service) recordCapacity(ctx context.Context, topic *store.Topic) (backend.Description, error) {
	reached, err := s.config.Backends.At(topic.Placement)
	if err != nil {
		return backend.Description{}, err
	}
	described, err := reached.Offsets().Describe(ctx, topic.Placement.Whole)
	if err != nil {
		return described, err
	}
	outdated := func() bool {
		current := s.config.Catalog.TopicByID(topic.ID)
		return current != nil && current.Placement == topic.Placement && current.Backing.Capacity != described.Capacity
	}
	if err := s.config.Catalog.Sync(ctx); err != nil || !outdated() {
		return described, err
	}
	err = s.config.Catalog.Write(ctx, func(_ context.Context, tx *store.Tx) error {
		if !outdated() {
			return store.ErrTopicChanged
		}
		tx.TopicSetCapacity(topic.ID, described.Capacity)
		return nil
	})
	return described, pulsar.Unless(store.ErrTopicChanged, err)
}
