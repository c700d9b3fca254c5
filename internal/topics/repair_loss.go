package topics

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulsub/pulsub/internal/audit"
	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
	"github.com/pulsub/pulsub/translate"
)

// This file works out which messages a repair on Pub/Sub would give up.

const (
	// A probe takes this much silence for an empty topic. Google may be slow to deliver after a seek.
	probePatience        = 30 * time.Second
	standInProbePatience = 3 * time.Second
	probeName            = "probe"
	// probeTerm is when the reconciler removes a probe's subscription, if its replica has died.
	probeTerm = 10 * time.Minute
	// subscriptionsNamed bounds a refusal's text.
	subscriptionsNamed = 5
)

var (
	// ErrNotDrained is in the refusal of a repair that would delete messages which can still be read.
	ErrNotDrained = pulsar.Refuse(pulsar.Precondition, "Nothing was changed")

	probeWindow = backend.Window{Messages: 1000, Bytes: 1 << 20, Lease: time.Minute}
)

func (r *repair) logOf(resource store.Resource) (*ledger.Log, error) {
	if log := r.owned.Log(resource.Partition); log != nil {
		return log, nil
	}
	return nil, store.ErrTopicChanged
}

func (r *repair) setStart(partition int, offset int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.starts[partition] = offset
}

func (r *repair) start(partition int) (offset int64, isReplaced bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	offset, isReplaced = r.starts[partition]
	return offset, isReplaced
}

// findStart notes where a topic that is recorded as missing starts, if it is not the one that had the log's messages.
func (r *repair) findStart(ctx context.Context, topic store.Resource) error {
	if topic.Partition == store.IngestPartition {
		return nil
	}
	log, err := r.logOf(topic)
	if err != nil {
		return err
	}
	wasNeverGone := func(s store.Resource) bool { return r.found[s.ID] == audit.Present && !r.topic.IsMissing(s.ID) }
	switch isGone, hasOrphans := r.found[topic.ID] == audit.Gone, r.hasOrphans(topic); {
	case isGone && hasOrphans:
		log.Settle()
		r.setStart(topic.Partition, log.End().Offset)
	case isGone: // Nothing can read it. It is probed once it has been made.
	case hasOrphans || !slices.ContainsFunc(r.topic.Readers(topic), wasNeverGone):
		return r.probeStart(ctx, topic)
	}
	return nil
}

// probeStart is findStart for a topic that exists, by asking for its messages.
func (r *repair) probeStart(ctx context.Context, topic store.Resource) error {
	if topic.Partition == store.IngestPartition {
		return nil
	}
	log, err := r.logOf(topic)
	if err != nil {
		return err
	}
	log.Settle()
	earliest, err := log.Earliest(ctx, time.Now())
	first := log.End().Offset
	if err == nil && earliest.Offset < first {
		first, err = r.firstHeld(ctx, log, earliest.Offset, first)
	}
	if err == nil && (first > earliest.Offset || r.hasOrphans(topic)) {
		r.setStart(topic.Partition, first)
	}
	return err
}

// firstHeld gives the lowest offset before end that a log's topic has, or else end. It reads a subscription of its own.
func (r *repair) firstHeld(ctx context.Context, log *ledger.Log, earliest, end int64) (int64, error) {
	s, place := r.service, r.topic.Placement
	id := translate.SubscriptionID(s.Store.Installation(), r.topic.Name.Partition(log.Index).String(), probeName, rand.Text())
	scratch := store.Resources{Placement: place, List: []store.Resource{{ID: id, Partition: log.Index, Subscription: probeName}}}
	hold, err := s.Store.ScratchInsert(ctx, scratch, probeTerm)
	if err != nil {
		return 0, err
	}
	if err := r.reached.CreateSubscription(ctx, log.Resource, id); err != nil {
		return 0, err
	}
	defer func() {
		if r.reached.DeleteSubscription(s.ctx, id) == nil {
			_ = s.Store.ScratchDelete(s.ctx, hold) // Else the reconciler finishes.
		}
	}()
	if err := r.reached.Seek(ctx, id, time.Now().Add(-backend.MaxRetention)); err != nil {
		return 0, err
	}
	patience := probePatience
	if place.StandIn {
		patience = standInProbePatience
	}
	reading, stop := context.WithTimeout(ctx, patience)
	defer stop()
	first := end
	stream, err := r.reached.Open(reading, log.Resource, id, probeWindow)
	// Only under order per key can an earlier message follow a later one.
	for err == nil && first > earliest && (first == end || place.OrderPerKey) {
		var deliveries []backend.Delivery
		deliveries, err = stream.Receive()
		var ackIDs []string
		for i := range deliveries {
			if ackIDs = append(ackIDs, deliveries[i].AckID); !deliveries[i].Foreign {
				first = min(first, log.OffsetFrom(deliveries[i].Position))
			}
		}
		if err == nil {
			err = r.reached.Ack(reading, id, ackIDs)
		}
	}
	if deadline, _ := reading.Deadline(); err != nil && time.Now().Before(deadline) {
		return 0, err
	}
	return first, ctx.Err()
}

// checkDrained refuses to delete subscriptions that still deliver messages which no topic has any more.
func (r *repair) checkDrained(force bool) error {
	var total int64
	counts := map[string]int64{}
	for _, resource := range r.topic.Resources() {
		start, isReplaced := r.start(resource.Partition)
		if condition := r.found[resource.ID]; !isReplaced || resource.Subscription == "" || condition == audit.Gone || condition == audit.Unfit {
			continue
		}
		if count := r.owned.OnlyAtBackend(resource, start); count > 0 {
			total, counts[resource.Subscription] = total+count, counts[resource.Subscription]+count
		}
	}
	if total == 0 {
		return nil
	}
	if force {
		r.service.Logger.Warn("a forced repair gives up unacknowledged messages", "topic", r.topic.Name.String(), "messages", total)
		return nil
	}
	var named []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		named = append(named, fmt.Sprintf("%d on %s", counts[name], name))
	}
	if len(named) > subscriptionsNamed {
		named = append(named[:subscriptionsNamed], fmt.Sprintf("and on %d more", len(named)-subscriptionsNamed))
	}
	return fmt.Errorf("%w: a Google topic of %s was deleted, and restoring it would give up %d unacknowledged messages that its subscriptions "+
		"still deliver (%s). Let consumers drain them, and retry", ErrNotDrained, r.topic.Name, total, strings.Join(named, ", "))
}

// discard expires what a replaced topic lacks.
func (r *repair) discard(ctx context.Context, topic store.Resource) error {
	start, isReplaced := r.start(topic.Partition)
	if !isReplaced {
		return nil
	}
	log, err := r.logOf(topic)
	if err != nil {
		return err
	}
	return r.owned.Discard(ctx, log, start)
}
