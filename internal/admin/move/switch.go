package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
)

// maxPause bounds the last copy, during which publishers wait. If it takes longer they go on, and the switch is tried again.
const maxPause = time.Second

// outsideQuiet is how long Lite's own publishers must have been silent. What they send after the switch would stay on Lite.
const outsideQuiet = 3 * time.Second

const outsideReason = "Lite's own clients are still publishing to the topic, and the switch waits until they stop: point them at pulsub"

var errNotLevel = errors.New("more was published than could be copied during a short pause")

func (j *job) hasOutsidePublishers() bool {
	for _, c := range j.copies {
		if time.Since(c.log.OutsidePublishSeenAt()) < outsideQuiet {
			return true
		}
	}
	return false
}

// checkBacklogAges repeats the plan's check, since a move may have been queued or held up for any time.
func (j *job) checkBacklogAges(ctx context.Context) error {
	for _, c := range j.copies {
		subscription, age, err := oldestBacklog(ctx, j.topic, c.log)
		if err != nil {
			return err
		}
		if age > maxAge {
			return hopelessError{refuse("Subscription %q has a backlog that is now %d days old, and Pub/Sub drops messages at 31 days: consume or skip it, and move again",
				subscription, int(age.Hours()/24))}
		}
	}
	return nil
}

func (j *job) trySwitch(ctx context.Context) error {
	if err := j.report(ctx, store.MoveSwitching, ""); err != nil {
		return err
	}
	return j.config.Topics.Exclusively(ctx, j.topic.Meta().Name, func() error {
		var meta *store.Topic
		return j.config.Owner.Reload(ctx, j.topic,
			func() error {
				meta = j.topic.Meta()
				return j.copyRest(ctx, meta)
			},
			func() error { return j.commit(ctx, meta) })
	})
}

// copyRest runs while the topic takes no publish and no command.
func (j *job) copyRest(ctx context.Context, meta *store.Topic) error {
	if all, err := j.pendingSubscriptions(meta); err != nil || len(all) > 0 {
		return cmp.Or(err, store.ErrTopicChanged)
	}
	paused, cancel := context.WithTimeout(ctx, maxPause)
	defer cancel()
	// Little is left and publishers wait, so this does not queue behind other moves.
	err := parallel.CancelOnError(paused, maxCopying, slices.Collect(maps.Values(j.copies)), func(ctx context.Context, c *partitionCopy) error {
		return j.copyPartition(ctx, c, time.Now().Add(maxPause))
	})
	if err != nil {
		return fmt.Errorf("the last copy before the switch failed: %w", err)
	}
	if !j.isLevel() {
		return errNotLevel
	}
	j.measure(ctx)
	return nil
}

func (j *job) isLevel() bool {
	for _, c := range j.copies {
		if c.next < c.log.End().Offset {
			return false
		}
	}
	return true
}

// commit runs when the topic has closed, so its ledger is final.
func (j *job) commit(ctx context.Context, meta *store.Topic) error {
	// One of Lite's own publishers may have been heard from since the last copy.
	if !j.isLevel() {
		return errNotLevel
	}
	replica, err := j.config.Replica.ID()
	if err != nil {
		return err
	}
	return j.config.Catalog.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		// A change of policies or properties is no obstacle.
		current := j.config.Catalog.TopicByID(meta.ID)
		if current == nil || !slices.Equal(current.Resources(), meta.Resources()) {
			return store.ErrTopicChanged
		}
		if _, err := tx.IntentSkip(ctx, meta.Name, current.Revision, replica); err != nil {
			return err
		}
		return tx.MoveFinish(ctx, j.topic.Lease, j.describeSwitch(meta))
	})
}

func (j *job) describeSwitch(meta *store.Topic) store.Switch {
	finished := *j.move
	finished.Source.Owned, finished.Source.Heads = meta.OwnWholes(), map[string]int64{}
	change := store.Switch{Move: &finished, Retention: policy.MaxRetention}
	used := map[string]bool{}
	for _, p := range meta.Partitions {
		c := j.copies[p.ID]
		change.Partitions, used[c.resource] = append(change.Partitions, store.Relocated{ID: p.ID, Resource: c.resource, Start: c.first}), true
		finished.Source.Heads[p.Resource] = c.log.PositionAt(c.next).Entry
		for _, s := range p.Subscriptions {
			id := j.subscriptionResource(meta, p, s).ID
			change.Subscriptions, used[id] = append(change.Subscriptions, store.Relocated{ID: s.ID, Resource: id}), true
		}
	}
	change.Unused = slices.DeleteFunc(slices.Clone(j.move.Target.List), func(r store.Resource) bool { return used[r.ID] })
	return change
}
