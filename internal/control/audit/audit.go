// Package audit finds the resources that were removed behind pulsub's back, and records them in the catalog,
// where every replica sees them and a repair that is interrupted finds them again.
//
// A create makes its resources before the catalog shows them, and a delete removes them after. So a resource
// is lost if the backend lacks it while its topic stays at one revision. The backend can be wrong about that for a
// while, so package topics looks again.
package audit

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/control/clusters"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

const parallelLookups = 16

// Auditor has no state of its own.
type Auditor struct {
	Catalog  *catalog.Catalog
	Backends *clusters.Backends
	Logger   *slog.Logger
}

// Sweep holds every topic against its project's lists, and tells how many resources those had.
func (a Auditor) Sweep(ctx context.Context) (listed int, err error) {
	if err := a.Catalog.Sync(ctx); err != nil {
		return 0, err
	}
	byBackend := map[backend.Backend][]*store.Topic{}
	for _, topic := range a.Catalog.Topics() {
		// A topic in a place that the configuration no longer reaches says so on its own routes.
		if reached, err := a.Backends.At(topic.Placement); err == nil {
			byBackend[reached] = append(byBackend[reached], topic)
		}
	}
	var errs []error
	for reached, topics := range byBackend {
		existing, err := reached.List(ctx)
		for i := 0; i < len(topics) && err == nil; i++ {
			err = a.Suspect(ctx, topics[i], func(id string) bool { return !existing[id] })
		}
		listed, errs = listed+len(existing), append(errs, err)
	}
	return listed, errors.Join(errs...)
}

// Suspect looks up those of a topic's resources that match, since a list may lag, and records the lost ones.
// It records nothing if the topic has changed meanwhile.
func (a Auditor) Suspect(ctx context.Context, topic *store.Topic, match func(id string) bool) error {
	suspects := slices.DeleteFunc(topic.Resources(), func(r store.Resource) bool { return !match(r.ID) || topic.IsMissing(r.ID) })
	lost, err := a.Lost(ctx, topic, suspects)
	if err == nil {
		err = a.Record(ctx, topic, lost)
	}
	return pulsar.Unless(store.ErrTopicChanged, err)
}

// Lost picks out the resources that the backend does not have, or that are of no use.
func (a Auditor) Lost(ctx context.Context, topic *store.Topic, resources []store.Resource) (map[string]bool, error) {
	found, err := a.Inspect(ctx, topic, resources)
	return found.Lost(topic), err
}

// Condition is what the backend says of a resource.
type Condition int

// Orphaned is a subscription that has outlived its topic, and Unfit one that is detached or was made again with other
// settings. Unlike Gone, these cannot come from a wrong NOT_FOUND.
const (
	Present Condition = iota
	Gone
	Orphaned
	Unfit
)

// HoldsName tells whether the resource must be deleted before it can be made again.
func (c Condition) HoldsName() bool { return c == Orphaned || c == Unfit }

// Findings has the resources that are not Present, by id.
type Findings map[string]Condition

// Lost lists them. Where an orphan still has messages, it adds the topic that the orphan has outlived, since one of
// that name is not the same.
func (f Findings) Lost(topic *store.Topic) map[string]bool {
	lost := map[string]bool{}
	for _, resource := range topic.Resources() {
		if f[resource.ID] != Present {
			lost[resource.ID] = true
		}
		if f[resource.ID] == Orphaned && topic.Placement.Traits().OrphansDeliver {
			lost[topic.TopicOf(resource)] = true
		}
	}
	return lost
}

// Inspect makes one admin call for each resource. The parts of a whole on Lite share one.
func (a Auditor) Inspect(ctx context.Context, topic *store.Topic, resources []store.Resource) (Findings, error) {
	reached, err := a.Backends.At(topic.Placement)
	if err != nil {
		return nil, err
	}
	conditions := map[store.Resource]*Condition{}
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(min(parallelLookups, topic.Placement.Traits().AdminCallsAtOnce))
	for _, resource := range resources {
		whole, condition := wholeOf(resource), new(Condition)
		if conditions[whole] != nil {
			continue
		}
		conditions[whole] = condition
		lookups.Go(func() (err error) {
			*condition, err = lookUp(ctx, reached, topic, resource)
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return nil, err
	}
	found := Findings{}
	for _, resource := range resources {
		if condition := *conditions[wholeOf(resource)]; condition != Present {
			found[resource.ID] = condition
		}
	}
	for _, resource := range resources {
		if resource.Subscription != "" && found[resource.ID] == Present {
			delete(found, topic.TopicOf(resource)) // A topic that has a subscription exists.
		}
	}
	return found, nil
}

func lookUp(ctx context.Context, reached backend.Backend, topic *store.Topic, resource store.Resource) (Condition, error) {
	var err error
	id := wholeOf(resource).ID
	switch inspector, inspects := reached.(backend.Inspector); {
	case resource.Subscription == "":
		err = reached.CheckTopic(ctx, id)
	case inspects:
		err = inspector.InspectSubscription(ctx, topic.TopicOf(resource), id)
	default:
		err = reached.CheckSubscription(ctx, id)
	}
	switch {
	case errors.Is(err, backend.ErrOrphaned):
		return Orphaned, nil
	case errors.Is(err, backend.ErrAltered) && !topic.IsMissing(resource.ID):
		return Present, nil // Its settings are its operator's choice, unless it has been gone.
	case errors.Is(err, backend.ErrAltered), errors.Is(err, backend.ErrDetached):
		return Unfit, nil
	case errors.Is(err, backend.ErrNotFound):
		return Gone, nil
	}
	return Present, err
}

func wholeOf(resource store.Resource) store.Resource {
	id, _ := backend.WholeOf(resource.ID)
	return store.Resource{ID: id, Subscription: resource.Subscription}
}

// Record notes lost resources, unless the topic is no longer at that revision: store.ErrTopicChanged.
func (a Auditor) Record(ctx context.Context, topic *store.Topic, lost map[string]bool) error {
	missing := map[string]time.Time{}
	for id := range lost {
		missing[id] = time.Now()
	}
	if maps.Copy(missing, topic.Backing.Missing); len(missing) == len(topic.Backing.Missing) {
		return nil
	}
	err := a.Catalog.Write(ctx, func(_ context.Context, tx *store.Tx) error {
		if current := a.Catalog.TopicByID(topic.ID); current == nil || current.Revision != topic.Revision {
			return store.ErrTopicChanged
		}
		tx.TopicSetMissing(topic.ID, missing)
		return nil
	})
	if err == nil {
		a.Logger.Error("Google resources were removed behind pulsub's back; createMissedPartitions restores them",
			"topic", topic.Name.String(), "resources", len(lost))
	}
	return err
}

// Path gives the name by which the backend's own clients know a resource.
func Path(reached backend.Backend, resource store.Resource) string {
	if resource.Subscription == "" {
		return reached.TopicPath(resource.ID)
	}
	return reached.SubscriptionPath(resource.ID)
}
