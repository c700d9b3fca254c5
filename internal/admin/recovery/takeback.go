package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/broker/readback"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// maxSubject keeps a loss's subject, in characters, within a key of Postgres.
const maxSubject = 500

// messagesOf is the subject of a loss of messages.
func messagesOf(topic pulsar.Topic, which string) string {
	return fmt.Sprintf("%.*s, messages %s", maxSubject, topic.String(), which)
}

// plan decides what becomes of each stray.
func (s *Service) plan(ctx context.Context, in *inspection) error {
	messages, accepted, err := s.config.Store.Losses(ctx)
	if err != nil {
		return err
	}
	deriveGrows(in.known, in.held, in.strays)
	isAccepted := map[string]bool{}
	for _, subject := range accepted {
		isAccepted[subject] = true
	}
	// Neither a private nor a non-durable subscription outlives its reader.
	strays := slices.DeleteFunc(slices.Clone(in.strays), func(r *stray) bool {
		return (r.origin == nil && readback.IsPrivate(r.id)) || (r.origin != nil && r.origin.NonDurable)
	})
	for _, r := range strays {
		if isAccepted[r.Path] {
			r.reason = "it was given up"
		} else if r.origin == nil {
			r.reason = hasNoOrigin
		}
	}
	if err := s.dropUnfinished(ctx, strays); err != nil {
		return err
	}
	in.found = match(in.known, strays)
	for _, found := range in.found {
		in.ToTakeBack = found.AddTo(in.ToTakeBack)
	}
	for _, r := range strays {
		if !r.taken {
			in.left = append(in.left, store.Loss{Subject: r.Path, Reason: r.reason})
		}
	}
	for _, reason := range in.Unlisted {
		in.left = append(in.left, store.Loss{Subject: fmt.Sprintf("%.*s", maxSubject, reason), Reason: "what was made there is unknown"})
	}
	in.Losses = slices.DeleteFunc(append(in.Losses, in.left...), func(loss store.Loss) bool { return isAccepted[loss.Subject] })
	for _, loss := range messages {
		if in.namespace == allNamespaces || strings.HasPrefix(loss.Subject, pulsar.Topic{Namespace: in.namespace}.String()) {
			in.Losses = append(in.Losses, loss)
		}
	}
	return nil
}

// dropUnfinished leaves out the leftovers of changes that failed. One whose topics took messages did not.
func (s *Service) dropUnfinished(ctx context.Context, strays []*stray) error {
	var group errgroup.Group
	for _, made := range unproven(strays) {
		var probes []probe
		for _, r := range made {
			if r.isTopic() {
				probes = append(probes, probe{placement: r.placement, resource: store.Resource{ID: r.id}, name: r.id, since: time.Unix(0, 0)})
			}
		}
		group.Go(func() error {
			wasUsed, err := s.anyProves(ctx, probes)
			for _, r := range made {
				if !wasUsed {
					r.reason = isUnfinished
				}
			}
			return err
		})
	}
	return group.Wait()
}

// TakeBack puts the topics, partitions and subscriptions that Google holds of one namespace, or for the zero value of
// all, back into the catalog, and records what it cannot. Their messages are still to be recovered. It gives the
// survey as it is then.
func (s *Service) TakeBack(ctx context.Context, namespace pulsar.Namespace) (Survey, error) {
	unlock, err := s.takingBack.Lock(ctx, struct{}{})
	if err != nil {
		return Survey{}, err
	}
	defer unlock()
	db := s.config.Store
	in, err := s.planned(ctx, namespace)
	if err != nil {
		return Survey{}, err
	}
	if len(in.found) > 0 {
		if err := s.commitAll(ctx, in); err != nil {
			return Survey{}, err
		}
		if in, err = s.planned(ctx, namespace); err != nil {
			return Survey{}, err
		}
	}
	isWhole := namespace == allNamespaces
	if err := db.LossesSet(ctx, in.left, isWhole && in.outage == nil); err != nil {
		return Survey{}, err
	}
	if isWhole && in.outage == nil && len(in.found) == 0 && in.latest.Restored && !in.latest.Surveyed {
		retentions, expired := in.retained()
		if err := db.LossesAdd(ctx, expired); err != nil {
			return Survey{}, err
		}
		in.Losses = append(in.Losses, expired...)
		err = db.SurveyFinish(ctx, in.latest, retentions)
	}
	return in.Survey, err
}

// retained gives Google's retention of each partition, and the topics where that does not reach back to the backup.
func (in *inspection) retained() (retentions map[int64]time.Duration, expired []store.Loss) {
	retentions = map[int64]time.Duration{}
	for _, topic := range in.known {
		var lostUntil time.Time
		for _, p := range topic.Partitions {
			listed := in.held[p.Resource]
			if listed.Retention == 0 {
				continue
			}
			retentions[p.ID] = listed.Retention
			lacksFrom, keptFrom := time.UnixMicro(in.latest.SilentSince), time.Now().Add(-listed.Retention)
			if origin := store.OriginOf(listed); origin != nil && origin.Made.After(lacksFrom) {
				lacksFrom = origin.Made
			}
			if in.latest.SilentSince != 0 && lacksFrom.Before(keptFrom) && keptFrom.After(lostUntil) {
				lostUntil = keptFrom
			}
		}
		if !lostUntil.IsZero() {
			expired = append(expired, store.Loss{
				Subject: messagesOf(topic.Name, "until "+lostUntil.UTC().Format(time.RFC3339)),
				Reason:  "the backup is older than Google's retention, so any that were published since then have expired",
			})
		}
	}
	return retentions, expired
}

// commitAll goes on after a topic that fails.
func (s *Service) commitAll(ctx context.Context, in *inspection) error {
	return parallel.All(maxSlots, in.found, func(found *topics.Found) error {
		err := s.commit(ctx, found)
		if errors.Is(err, store.ErrTopicChanged) || errors.Is(err, store.ErrIntentBusy) || errors.Is(err, backend.ErrNotFound) {
			return pulsar.Refuse(pulsar.Unavailable, "%s changed while it was being taken back (%v): retry", found.Topic.Name, err)
		}
		return err
	})
}

// commit asks for each resource first: Google's list may still have one whose delete has finished.
func (s *Service) commit(ctx context.Context, found *topics.Found) error {
	reached, err := s.config.Backends.At(found.Topic.Placement)
	if err != nil {
		return err
	}
	err = parallel.CancelOnError(ctx, maxSlots, found.Resources(), func(ctx context.Context, r store.Resource) error {
		if r.Subscription == "" {
			return reached.CheckTopic(ctx, r.ID)
		}
		return reached.CheckSubscription(ctx, r.ID)
	})
	if err != nil {
		return err
	}
	return s.config.Topics.TakeBack(ctx, found)
}

// Accept gives up on losses, by their subjects, so that they fail neither the health check nor a recovery.
func (s *Service) Accept(ctx context.Context, subjects []string) error {
	if slices.ContainsFunc(subjects, func(subject string) bool { return strings.ContainsRune(subject, 0) }) {
		return pulsar.Refuse(pulsar.Invalid, "A subject holds no NUL character: give those that the survey lists as losses")
	}
	return s.config.Store.LossesAccept(ctx, subjects)
}
