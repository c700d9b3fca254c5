package owner

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// Peak holds, for each figure, the highest among some partitions. One that is unknown is nil.
type Peak struct {
	// BacklogBytes is unknown while a direct subscription has no recent sample.
	BacklogBytes     *int64
	BytesInPerSecond float64
	// BytesOutPerSecond is unknown with a direct subscription, whose reads pulsub does not see.
	BytesOutPerSecond *float64
}

// Holds tells whether this replica runs a topic now. Asking does not count as use of the topic.
func (o *Owner) Holds(topicID int64) bool { return o.loadedTopic(topicID) != nil }

// Peak measures the partitions that a name covers.
func (o *Owner) Peak(ctx context.Context, name pulsar.Topic) (peak Peak, err error) {
	err = o.OnTopic(ctx, name, func(topic *Topic, target catalog.Target) (err error) {
		peak, err = topic.Peak(ctx, target.Index)
		return err
	})
	return peak, err
}

// Peak measures one partition, or for pulsar.NoPartition all.
func (t *Topic) Peak(ctx context.Context, index int) (peak Peak, err error) {
	age, staleSample := t.backlogAge(index, time.Now())
	v, now := t.view.Load(), time.Now()
	var backlog int64
	var out float64
	for _, p := range v.partitions {
		if !pulsar.Overlap(index, p.meta.Index) {
			continue
		}
		described, err := t.describe(ctx, now, v, p, Report{ExcludePublishers: true, ExcludeConsumers: true})
		if err != nil {
			return Peak{}, err
		}
		backlog, out = max(backlog, described.BacklogSize), max(out, float64(described.MsgThroughputOut))
		peak.BytesInPerSecond = max(peak.BytesInPerSecond, float64(described.MsgThroughputIn))
	}
	if staleSample == nil && age != "unknown" {
		peak.BacklogBytes = &backlog
	}
	if staleSample == nil && age == "" {
		peak.BytesOutPerSecond = &out
	}
	return peak, nil
}
