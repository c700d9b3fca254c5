package topics

import (
	"context"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/control/audit"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
	"github.com/pulsub/pulsub/translate"
)

// restore makes a few admin calls for each whole that is missing. On Lite a subscription
// delivers nothing once its topic is deleted, so there is nothing to drain.
func (wholes) restore(ctx context.Context, r *repair, _ bool) error {
	topics, subscriptions := r.missing()
	if len(topics) > 0 {
		if err := r.restoreWholeTopic(ctx, topics); err != nil {
			return err
		}
		_, subscriptions = r.missing()
	}
	if err := r.restoreWholeSubscriptions(ctx, subscriptions); err != nil {
		return err
	}
	if err := parallel.StopOnError(ctx, parallelCalls, topics, r.checkHead); err != nil {
		return err
	}
	if err := parallel.StopOnError(ctx, parallelCalls, subscriptions, r.rewind); err != nil {
		return err
	}
	return r.finish(ctx, append(topics, subscriptions...))
}

func (r *repair) restoreWholeTopic(ctx context.Context, parts []store.Resource) (err error) {
	s, place := r.service, r.topic.Placement
	if place.Adopted && r.found[parts[0].ID] == audit.Gone {
		return pulsar.Refuse(pulsar.Precondition, "The adopted Lite topic %s was deleted, and is not pulsub's to make again: delete %s", place.Whole, r.topic.Name)
	}
	if !place.Adopted {
		err = r.reached.CreateTopic(ctx, backend.PartOf(place.Whole, r.topic.Count-1), s.config.Retention)
		if err == nil && r.topic.Backing.Capacity != backend.DefaultCapacity {
			err = r.reached.Offsets().SetCapacity(ctx, place.Whole, r.topic.Backing.Capacity)
		}
	}
	if err == nil {
		err = r.restateRetention(ctx, parts[0])
	}
	if err != nil {
		return err
	}
	// Only with the topic in place does every subscription that has outlived another show as that.
	auditor := s.config.Owner.Auditor()
	if r.found, err = auditor.Inspect(ctx, r.topic, r.topic.Resources()); err != nil {
		return err
	}
	if err := auditor.Record(ctx, r.topic, r.found.Lost(r.topic)); err != nil {
		return err
	}
	if r.topic, err = s.reread(ctx, r.topic); err != nil {
		return err
	}
	return parallel.StopOnError(ctx, parallelCalls, parts, func(ctx context.Context, part store.Resource) error {
		log, err := r.logOf(part)
		if err != nil || !r.hasOrphans(part) {
			return err
		}
		return log.Lite().RestartIfOlder(ctx, r.topic.Backing.Missing[part.ID])
	})
}

func (wholes) recheckPause(topic *store.Topic) time.Duration {
	return time.Duration(len(topic.Wholes())) * 3 * time.Second
}

func (wholes) checkReplaced(ctx context.Context, r *repair, part store.Resource) error {
	return r.checkHead(ctx, part)
}

// checkHead has a partition's index start again if Lite's offsets have.
func (r *repair) checkHead(ctx context.Context, part store.Resource) error {
	log, err := r.logOf(part)
	if err != nil {
		return err
	}
	return log.CatchUp(ctx)
}

func (r *repair) restoreWholeSubscriptions(ctx context.Context, parts []store.Resource) error {
	var ids []string
	conditions := map[string]audit.Condition{}
	for _, part := range parts {
		id, _ := backend.WholeOf(part.ID)
		if r.found[part.ID] == audit.Present {
			continue
		}
		if !translate.IsOwnedID(id) {
			return pulsar.Refuse(pulsar.Precondition, "The adopted Lite subscription %s was deleted, and is not pulsub's to make again: "+
				"create it at Lite and retry, or delete the subscription here", id)
		}
		if conditions[id] = r.found[part.ID]; !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return parallel.StopOnError(ctx, backend.WholesAtOnce, ids, func(ctx context.Context, id string) error {
		if conditions[id].HoldsName() {
			if err := r.reached.DeleteSubscription(ctx, id); err != nil {
				return err
			}
		}
		return r.reached.CreateSubscription(ctx, r.topic.Placement.Whole, id)
	})
}
