package topics

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/pulsub/pulsub/internal/control/audit"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/store"
)

const (
	// A missing resource is looked for again after a tenth of the time for which it has been missing, within these bounds.
	soonestRecheck = time.Second
	latestRecheck  = 30 * time.Second
	// recheckTimeout outlasts the wait for a topic's first message.
	recheckTimeout = 10 * time.Minute
	// A topic that lacks its messages will not get them back, and finding that out holds up its other changes.
	replacedRecheck = 10 * time.Minute
)

// recheckMissing takes resources off the list of missing ones when they are back, or were never gone.
func (s *Service) recheckMissing(ctx context.Context) {
	tick := min(s.config.ReconcileEvery, soonestRecheck)
	for due := map[int64]time.Time{}; gax.Sleep(ctx, tick) == nil; {
		next := map[int64]time.Time{}
		for _, topic := range s.config.Catalog.Topics() {
			missing := topic.MissingResources()
			if len(missing) == 0 {
				continue
			}
			if next[topic.ID] = due[topic.ID]; time.Now().Before(due[topic.ID]) {
				continue
			}
			r, err := s.recheck(ctx, topic)
			if err != nil && !replica.IsElsewhere(err) && ctx.Err() == nil {
				s.config.Logger.Warn("looking again for missing resources failed; it is tried again", "topic", topic.Name.String(), "error", err)
			}
			wait := min(max(time.Since(topic.Backing.Missing[missing[0].ID])/10, tick), latestRecheck)
			if r != nil && len(r.starts) > 0 {
				wait = replacedRecheck
			}
			next[topic.ID] = time.Now().Add(wait)
			if !topic.Placement.StandIn && gax.Sleep(ctx, layoutOf(topic).recheckPause(topic)) != nil {
				return
			}
		}
		due = next
	}
}

func (perPartition) recheckPause(topic *store.Topic) time.Duration {
	return time.Duration(len(suspectsOf(topic))) * 100 * time.Millisecond
}

func (perPartition) checkReplaced(ctx context.Context, r *repair, topic store.Resource) error {
	return r.findStart(ctx, topic)
}

// suspectsOf lists the missing resources, and the subscriptions that can vouch for a missing topic.
func suspectsOf(topic *store.Topic) []store.Resource {
	return slices.DeleteFunc(topic.Resources(), func(r store.Resource) bool {
		return !topic.IsMissing(r.ID) && !topic.IsMissing(topic.TopicOf(r)) && r.Partition != store.ReaderPartition
	})
}

// recheck makes and deletes none of the topic's resources.
func (s *Service) recheck(ctx context.Context, topic *store.Topic) (r *repair, err error) {
	unlock, free := s.changing.TryLock(topic.Name)
	if !free {
		return nil, nil //nolint:nilnil // A change is under way.
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(ctx, recheckTimeout)
	defer cancel()
	if topic, err = s.reread(ctx, topic); err != nil {
		return nil, err
	}
	if _, err := s.config.Owner.IfLoaded(ctx, topic); err != nil {
		return nil, err
	}
	if r, err = s.beginRepair(ctx, topic, suspectsOf(topic)); err != nil {
		return nil, err
	}
	topics, subscriptions := r.missing()
	var back []store.Resource
	var errs []error
	isBack := map[string]bool{}
	for _, resource := range topics {
		whole, err := r.takeTopicBack(ctx, resource)
		if errs, isBack[resource.ID] = append(errs, err), whole && err == nil; isBack[resource.ID] {
			back = append(back, resource)
		}
	}
	for _, resource := range subscriptions {
		if of := topic.TopicOf(resource); r.found[resource.ID] == audit.Present && (isBack[of] || !topic.IsMissing(of)) {
			// Nothing tells one that was never gone from one that was made again, and starts at its creation.
			err := r.rewind(ctx, resource)
			if errs = append(errs, err); err == nil {
				back = append(back, resource)
			}
		}
	}
	if err = r.recordWhole(ctx, back); err == nil && len(back) > 0 {
		s.config.Logger.Info("resources that were missing are back", "topic", topic.Name.String(), "resources", len(back))
	}
	return r, errors.Join(append(errs, err)...)
}

// takeTopicBack tells whether a topic is there with its messages. Another of its name is left to a repair.
func (r *repair) takeTopicBack(ctx context.Context, topic store.Resource) (isWhole bool, err error) {
	if r.found[topic.ID] != audit.Present || r.hasOrphans(topic) {
		return false, nil
	}
	err = layoutOf(r.topic).checkReplaced(ctx, r, topic)
	if _, isReplaced := r.start(topic.Partition); err != nil || isReplaced {
		return false, err
	}
	return true, r.restateRetention(ctx, topic)
}
