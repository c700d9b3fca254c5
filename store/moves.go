package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// MoveState is a stored format. The first three are in progress.
type MoveState string

// The states of a move.
const (
	MoveQueued    MoveState = "queued"
	MoveCopying   MoveState = "copying"
	MoveSwitching MoveState = "switching"
	MoveDone      MoveState = "done"
	MoveCancelled MoveState = "cancelled"
	MoveFailed    MoveState = "failed"
)

// ErrMoveEnded says that a move has been cancelled or finished meanwhile.
var ErrMoveEnded = errors.New("the move has ended")

// Move takes a topic to another place.
type Move struct {
	ID int64
	// TopicID is 0 once the topic has been deleted.
	TopicID     int64
	Topic       string
	State       MoveState
	Incarnation string
	Target      Resources
	Source      MoveSource
	Progress    MoveProgress
	// Reason says what holds the move up, or why it ended early.
	Reason    string
	StartedAt time.Time
	EndedAt   *time.Time
}

// MoveSource is what a move leaves behind. It is a stored format.
type MoveSource struct {
	Placement Placement `json:"placement"`
	// Owned are the resources that pulsub made, and so may delete.
	Owned []Resource `json:"owned,omitempty"`
	// Heads are the offsets after the last messages that were copied, by the id of each partition.
	Heads   map[string]int64 `json:"heads,omitempty"`
	Deleted bool             `json:"deleted,omitempty"`
}

// MoveProgress is a stored format.
type MoveProgress struct {
	CopiedMessages    int64 `json:"copiedMessages"`
	CopiedBytes       int64 `json:"copiedBytes"`
	RemainingMessages int64 `json:"remainingMessages"`
	RemainingBytes    int64 `json:"remainingBytes"`
}

const moveColumns = `id, coalesce(topic_id, 0), topic, state, incarnation, target, source, progress, reason, started_at, ended_at`

var scanMove = pgx.RowToAddrOfStructByPos[Move]

// MoveInsert gives the stored move, or nil if its topic has left the source or is being moved already.
func (s *Store) MoveInsert(ctx context.Context, m *Move) (*Move, error) {
	return one(ctx, s, "record the move", scanMove, `
		INSERT INTO moves (topic_id, topic, state, incarnation, target, source, progress)
		SELECT id, name, $3, $4, $5, $6, $7 FROM topics WHERE id = $1 AND placement->>'kind' = $2 FOR KEY SHARE
		ON CONFLICT DO NOTHING RETURNING `+moveColumns,
		m.TopicID, m.Source.Placement.Kind, m.State, m.Incarnation, asJSON(m.Target), asJSON(m.Source), asJSON(m.Progress))
}

// MoveByID is nil if there is none.
func (s *Store) MoveByID(ctx context.Context, id int64) (*Move, error) {
	return one(ctx, s, "read the move", scanMove, `SELECT `+moveColumns+` FROM moves WHERE id = $1`, id)
}

// Moves lists the latest moves below an id, of one topic name or for "" of all. It leaves out their lists of resources.
func (s *Store) Moves(ctx context.Context, topic string, below int64, limit int) ([]*Move, error) {
	return list(ctx, s, "list the moves", scanMove, `
		SELECT id, coalesce(topic_id, 0), topic, state, incarnation, target::jsonb - 'list', source::jsonb - 'owned' - 'heads', progress, reason, started_at, ended_at
		FROM moves WHERE $1 IN ('', topic) AND id < $2 ORDER BY id DESC LIMIT $3`, topic, below, limit)
}

// MoveOfTopic is a move in progress, and its topic: 0 if that has been deleted.
type MoveOfTopic struct{ ID, TopicID int64 }

// MovesInProgress lists them, oldest first.
func (s *Store) MovesInProgress(ctx context.Context) ([]MoveOfTopic, error) {
	return list(ctx, s, "list the moves in progress", pgx.RowToStructByPos[MoveOfTopic],
		`SELECT id, coalesce(topic_id, 0) FROM moves WHERE ended_at IS NULL ORDER BY id`)
}

// updateMove writes a move in progress, under its topic's lease.
func (s *Store) updateMove(ctx context.Context, id int64, lease Lease, set string, args ...any) error {
	updated, err := s.exec(ctx, "update the move", `
		UPDATE moves SET `+set+` WHERE id = $1 AND ended_at IS NULL
		AND EXISTS (SELECT FROM leases WHERE topic_id = $2 AND token = $3)`, append([]any{id, lease.TopicID, lease.Token}, args...)...)
	if err == nil && updated == 0 {
		return ErrMoveEnded
	}
	return err
}

// MoveReport stores a move's state, progress and reason. It fails with ErrMoveEnded also if the lease is lost.
func (s *Store) MoveReport(ctx context.Context, m *Move, lease Lease) error {
	return s.updateMove(ctx, m.ID, lease, `state = $4, progress = $5, reason = $6`, m.State, asJSON(m.Progress), m.Reason)
}

// MoveSetTarget names resources before they are made.
func (s *Store) MoveSetTarget(ctx context.Context, id int64, lease Lease, target Resources) error {
	return s.updateMove(ctx, id, lease, `target = $4`, asJSON(target))
}

// MoveAbandon ends a move that is in progress, and leaves what it has made to the reconciler.
func (s *Store) MoveAbandon(ctx context.Context, id int64, state MoveState, reason string) error {
	batch := &pgx.Batch{}
	// The lock comes first, so that the next statement sees the last copied range.
	batch.Queue(`SELECT FROM moves WHERE id = $1 FOR UPDATE`, id)
	batch.Queue(`
		WITH ended AS (UPDATE moves SET state = $2, reason = $3, ended_at = now() WHERE id = $1 AND ended_at IS NULL RETURNING topic_id, target),
		forgotten AS (DELETE FROM copy_marks USING partitions p, ended WHERE partition_id = p.id AND p.topic_id = ended.topic_id)
		INSERT INTO tombstones (resources, passes, due_at) SELECT target, $4, now() FROM ended`, id, state, reason, leftoverPasses)
	return s.send(ctx, "end the move", batch)
}

// MoveDropSource leaves the source of a finished move to the reconciler.
func (s *Store) MoveDropSource(ctx context.Context, m *Move) (*Tombstone, error) {
	batch := &pgx.Batch{}
	batch.Queue(`UPDATE moves SET source = source::jsonb || '{"deleted": true}' WHERE id = $1`, m.ID)
	tombstone := queueTombstone(batch, &Tombstone{
		Resources: Resources{Placement: m.Source.Placement, List: m.Source.Owned}, Passes: passesAfter(*m.EndedAt),
	})
	return tombstone, s.send(ctx, "give up the move's source", batch)
}

// MovesForget deletes the moves that ended before a time and have left nothing behind, and the ranges that were copied before it.
func (s *Store) MovesForget(ctx context.Context, before time.Time) error {
	return s.write(ctx, "forget old moves", `
		WITH forgotten AS (DELETE FROM copy_marks WHERE copied_at < $1)
		DELETE FROM moves WHERE ended_at < $1 AND (state <> 'done' OR source->>'deleted' = 'true')`, before)
}
