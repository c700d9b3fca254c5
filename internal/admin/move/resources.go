package move

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
	"github.com/pulsub/pulsub/translate"
)

// parallelCalls hides Google's seconds per create. The backend keeps the calls within its quota.
const parallelCalls = 64

// A new resource's id follows from the row that it serves, so a move that resumes finds it again, and a
// partition or subscription that is deleted and made again meanwhile gets another.

func (j *job) topicResource(meta *store.Topic, p *store.Partition) store.Resource {
	name, incarnation := meta.Name.Partition(p.Index).String(), j.move.Incarnation+strconv.FormatInt(p.ID, 10)
	return store.Resource{ID: translate.TopicID(j.config.Store.Installation(), name, incarnation), Partition: p.Index}
}

func (j *job) subscriptionResource(meta *store.Topic, p *store.Partition, s *store.Subscription) store.Resource {
	name, incarnation := meta.Name.Partition(p.Index).String(), j.move.Incarnation+strconv.FormatInt(s.ID, 10)
	return store.Resource{ID: translate.SubscriptionID(j.config.Store.Installation(), name, s.Name, incarnation), Partition: p.Index, Subscription: s.Name}
}

// announce records resources before they are made, so that a cancel removes them.
func (j *job) announce(ctx context.Context, resources []store.Resource) error {
	known := map[string]bool{}
	for _, resource := range j.move.Target.List {
		known[resource.ID] = true
	}
	resources = slices.DeleteFunc(slices.Clone(resources), func(r store.Resource) bool { return known[r.ID] })
	if len(resources) == 0 {
		return nil
	}
	target := store.Resources{Placement: j.move.Target.Placement, List: slices.Concat(j.move.Target.List, resources)}
	err := j.config.Store.MoveSetTarget(ctx, j.move.ID, j.topic.Lease, target)
	if err == nil {
		j.move.Target = target
	}
	return err
}

// makeTopics gives each partition that the topic has now its Pub/Sub topic and its copy.
func (j *job) makeTopics(ctx context.Context) error {
	meta := j.topic.Meta()
	copies := map[int64]*partitionCopy{}
	var added []*partitionCopy
	var resources []store.Resource
	for _, p := range meta.Partitions {
		if copies[p.ID] = j.copies[p.ID]; copies[p.ID] != nil {
			continue
		}
		resource := j.topicResource(meta, p)
		c := &partitionCopy{id: p.ID, resource: resource.ID, log: j.topic.Log(p.Index)}
		if j.topic.Meta() != meta {
			return store.ErrTopicChanged
		}
		copies[p.ID], added, resources = c, append(added, c), append(resources, resource)
	}
	if len(added) > 0 {
		if err := j.announce(ctx, resources); err != nil {
			return err
		}
		copied, err := j.config.Store.CopiedRanges(ctx, meta.ID)
		if err == nil {
			err = parallel.CancelOnError(ctx, parallelCalls, added, func(ctx context.Context, c *partitionCopy) error { return j.beginCopy(ctx, c, copied) })
		}
		if err != nil {
			return err
		}
	}
	j.copies = copies
	return nil
}

func (j *job) beginCopy(ctx context.Context, c *partitionCopy, copied []store.CopiedRange) (err error) {
	if err := c.log.CatchUp(ctx); err != nil {
		return err
	}
	if at := slices.IndexFunc(copied, func(m store.CopiedRange) bool { return m.PartitionID == c.id }); at >= 0 {
		return j.resumeCopy(ctx, c, copied[at])
	}
	// The longest retention covers any copy. After the switch, housekeeping lowers it to what the topic needs.
	if err := j.target.CreateTopic(ctx, c.resource, policy.MaxRetention); err != nil {
		return err
	}
	c.first, err = firstToCopy(ctx, j.topic, c.log, time.Now())
	c.next = c.first.Offset
	return err
}

// resumeCopy does not make the topic again, since it would lack what the copied ranges say it has.
func (j *job) resumeCopy(ctx context.Context, c *partitionCopy, copied store.CopiedRange) error {
	err := j.target.CheckTopic(ctx, c.resource)
	if errors.Is(err, backend.ErrNotFound) {
		return hopelessError{errors.New("The copy " + j.target.TopicPath(c.resource) + " has been deleted at Pub/Sub: move again")}
	}
	if err != nil {
		return err
	}
	c.first, _, err = c.log.At(ctx, max(copied.FirstOffset, c.log.Start().Offset))
	c.next = max(copied.EndOffset, c.first.Offset)
	return err
}

// pending is a subscription whose new resource does not yet deliver all that its cursor needs.
type pending struct {
	*store.Subscription
	resource store.Resource
	copy     *partitionCopy
	mark     int64
}

func (j *job) pendingSubscriptions(meta *store.Topic) (all []pending, err error) {
	for _, p := range meta.Partitions {
		c, marks := j.copies[p.ID], j.topic.Marks(p.Index)
		if c == nil {
			return nil, store.ErrTopicChanged
		}
		for _, s := range p.Subscriptions {
			mark, found := marks[s.Name]
			if !found {
				return nil, store.ErrTopicChanged
			}
			if mark = max(mark, c.log.Start().Offset); mark < c.first.Offset {
				return nil, hopelessError{errors.New("Subscription " + strconv.Quote(s.Name) + " went back to messages that are too old for Pub/Sub: consume or skip them, and move again")}
			}
			if from, isMade := j.sought[s.ID]; !isMade || mark < from {
				all = append(all, pending{Subscription: s, resource: j.subscriptionResource(meta, p, s), copy: c, mark: mark})
			}
		}
	}
	return all, nil
}

// makeSubscriptions has each subscription's new resource deliver from its cursor, and tells whether any needed that.
// No copy runs meanwhile, so whatever is not copied yet comes after the resource exists.
func (j *job) makeSubscriptions(ctx context.Context) (made bool, err error) {
	all, err := j.pendingSubscriptions(j.topic.Meta())
	if len(all) == 0 {
		return false, err
	}
	resources := make([]store.Resource, len(all))
	for i, s := range all {
		resources[i] = s.resource
	}
	if err := j.announce(ctx, resources); err != nil {
		return false, err
	}
	if err := parallel.CancelOnError(ctx, parallelCalls, all, j.makeSubscription); err != nil {
		return false, err
	}
	for _, s := range all {
		j.sought[s.ID] = min(s.mark, s.copy.next)
	}
	return true, nil
}

func (j *job) makeSubscription(ctx context.Context, s pending) error {
	if err := j.target.CreateSubscription(ctx, s.copy.resource, s.resource.ID); err != nil {
		return err
	}
	if policy.Direct.IsOn(s.Properties) {
		return j.placeDirect(ctx, s)
	}
	copiedAt, err := j.config.Store.CopiedAt(ctx, s.copy.id, s.mark)
	if err != nil || copiedAt.IsZero() {
		return err
	}
	return j.target.Seek(ctx, s.resource.ID, copiedAt.Add(-ledger.SeekMargin))
}
