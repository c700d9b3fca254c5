package move

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Status is a move as its caller sees it.
type Status struct {
	ID      int64           `json:"id"`
	Topic   string          `json:"topic"`
	From    string          `json:"from"`
	Cluster string          `json:"cluster"`
	State   store.MoveState `json:"state"`
	store.MoveProgress
	Reason    string     `json:"reason,omitempty"`
	StartedAt time.Time  `json:"startedAt"`
	EndedAt   *time.Time `json:"endedAt,omitempty"`
	// LiteTopic is the id of the topic that is left, and SourceDeleted says that pulsub has given up what it owned there.
	// An Adopted topic is not among that.
	LiteTopic     string   `json:"liteTopic"`
	SourceDeleted bool     `json:"sourceDeleted"`
	Adopted       bool     `json:"adopted"`
	Warnings      []string `json:"warnings,omitempty"`
}

func statusOf(m *store.Move) *Status {
	return &Status{
		ID: m.ID, Topic: m.Topic, From: m.Source.Placement.Cluster, Cluster: m.Target.Placement.Cluster, State: m.State, MoveProgress: m.Progress,
		Reason: m.Reason, StartedAt: m.StartedAt, EndedAt: m.EndedAt, LiteTopic: m.Source.Placement.Whole, SourceDeleted: m.Source.Deleted,
		Adopted: m.Source.Placement.Adopted,
	}
}

// Begin starts a move, unless its Plan is refused.
func (s *Service) Begin(ctx context.Context, name pulsar.Topic, cluster string) (*Status, error) {
	latest, err := s.config.Store.Moves(ctx, name.String(), math.MaxInt64, 1)
	if err != nil {
		return nil, err
	}
	if len(latest) == 1 && latest[0].EndedAt == nil && latest[0].TopicID != 0 {
		return nil, pulsar.Refuse(pulsar.Conflict, "The topic is being moved already, by move %d", latest[0].ID)
	}
	plan, err := s.Plan(ctx, name, cluster)
	if err != nil {
		return nil, err
	}
	meta := plan.meta
	m := &store.Move{
		TopicID: meta.ID, State: store.MoveQueued, Incarnation: rand.Text(), Target: store.Resources{Placement: plan.target},
		Source:   store.MoveSource{Placement: meta.Placement},
		Progress: store.MoveProgress{RemainingMessages: plan.Messages, RemainingBytes: plan.Bytes},
	}
	if m, err = s.config.Store.MoveInsert(ctx, m); m == nil {
		return nil, cmp.Or(err, pulsar.Refuse(pulsar.Conflict, "The topic has just been deleted, or another move of it has begun"))
	}
	s.wake.Raise()
	status := statusOf(m)
	status.Warnings = plan.Warnings
	return status, nil
}

// List gives the latest moves below an id, of one topic or for "" of all.
func (s *Service) List(ctx context.Context, topic string, below int64, limit int) ([]*Status, error) {
	moves, err := s.config.Store.Moves(ctx, topic, below, limit)
	all := make([]*Status, len(moves))
	for i, m := range moves {
		all[i] = statusOf(m)
	}
	return all, err
}

func (s *Service) find(ctx context.Context, id int64) (*store.Move, error) {
	m, err := s.config.Store.MoveByID(ctx, id)
	if m == nil {
		return nil, cmp.Or(err, pulsar.Refuse(pulsar.NotFound, "There is no move %d", id))
	}
	return m, nil
}

// Get reads one move.
func (s *Service) Get(ctx context.Context, id int64) (*Status, error) {
	m, err := s.find(ctx, id)
	if err != nil {
		return nil, err
	}
	return statusOf(m), nil
}

// Cancel leaves the topic on Lite, and has the reconciler remove the copy.
func (s *Service) Cancel(ctx context.Context, id int64) error {
	if err := s.config.Store.MoveAbandon(ctx, id, store.MoveCancelled, ""); err != nil {
		return err
	}
	m, err := s.find(ctx, id)
	if err != nil {
		return err
	}
	if m.State == store.MoveDone {
		return pulsar.Refuse(pulsar.Conflict, "The topic has switched to Pub/Sub already, so the move cannot be cancelled")
	}
	s.interrupt(id)
	return nil
}

// DeleteSource removes what pulsub made at Lite for a topic that has moved. Unless forced, it leaves
// a Lite topic that has taken messages since.
func (s *Service) DeleteSource(ctx context.Context, id int64, force bool) (topics.Outcome, error) {
	m, err := s.find(ctx, id)
	switch {
	case err != nil || m.Source.Deleted:
		return topics.Outcome{}, err
	case m.State != store.MoveDone:
		return topics.Outcome{}, pulsar.Refuse(pulsar.Conflict, "The move is %s, so the topic still lives on Lite", m.State)
	case !force && !m.Source.Placement.Adopted:
		if err := s.checkLeftBehind(ctx, m.Source); err != nil {
			return topics.Outcome{}, err
		}
	}
	tombstone, err := s.config.Store.MoveDropSource(ctx, m)
	if err != nil {
		return topics.Outcome{}, err
	}
	return s.config.Topics.CleanUp(ctx, tombstone), nil
}

func (s *Service) checkLeftBehind(ctx context.Context, source store.MoveSource) error {
	lite, err := s.config.Backends.At(source.Placement)
	if err != nil {
		return err
	}
	parts, known := slices.Collect(maps.Keys(source.Heads)), 0
	for _, part := range parts {
		_, partition := backend.WholeOf(part)
		known = max(known, partition+1)
	}
	// Partitions that were added at Lite have not been copied at all.
	described, err := lite.Offsets().Describe(ctx, source.Placement.Whole)
	if err != nil && !errors.Is(err, backend.ErrNotFound) {
		return err
	}
	for partition := known; partition < described.Partitions; partition++ {
		parts = append(parts, backend.PartOf(source.Placement.Whole, partition))
	}
	return parallel.CancelOnError(ctx, parallelCalls, parts, func(ctx context.Context, part string) error {
		_, partition := backend.WholeOf(part)
		head, err := lite.Offsets().Head(ctx, part, backend.PartOf(source.Placement.Reader, partition))
		if err == nil && head > source.Heads[part] {
			return pulsar.Refuse(pulsar.Conflict,
				"Partition %d of the Lite topic has taken messages since the switch, from offset %d, which are not on Pub/Sub: save them, or force the delete",
				partition, source.Heads[part])
		}
		return pulsar.Unless(backend.ErrNotFound, err)
	})
}
