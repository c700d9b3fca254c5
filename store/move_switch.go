package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// CopiedRange says that a partition's messages from FirstOffset up to EndOffset were copied after CopiedAt.
type CopiedRange struct {
	PartitionID            int64
	FirstOffset, EndOffset int64
	CopiedAt               time.Time
}

// CopiedRangeInsert is fenced: a deposed owner's late copies must not move the time to which a later one seeks.
func (s *Store) CopiedRangeInsert(ctx context.Context, moveID int64, lease Lease, copied CopiedRange) error {
	allowed, err := list(ctx, s, "record what was copied", pgx.RowTo[int64], `
		WITH allowed AS MATERIALIZED (
			SELECT m.id FROM leases l, moves m WHERE l.topic_id = $2 AND l.token = $3 AND m.id = $1 AND m.ended_at IS NULL FOR SHARE),
		noted AS (
			INSERT INTO copy_marks (partition_id, first_offset, end_offset, copied_at)
			SELECT p.id, $5, $6, $7 FROM allowed, partitions p WHERE p.id = $4 ON CONFLICT DO NOTHING)
		SELECT id FROM allowed`, moveID, lease.TopicID, lease.Token, copied.PartitionID, copied.FirstOffset, copied.EndOffset, copied.CopiedAt)
	if err == nil && len(allowed) == 0 {
		return ErrMoveEnded
	}
	return err
}

// CopiedRanges gives, for each of a topic's partitions that has copied ranges, one range that spans them all.
func (s *Store) CopiedRanges(ctx context.Context, topicID int64) ([]CopiedRange, error) {
	return list(ctx, s, "read what was copied", pgx.RowToStructByPos[CopiedRange], `
		SELECT partition_id, min(first_offset), max(end_offset), min(copied_at)
		FROM copy_marks JOIN partitions p ON p.id = partition_id WHERE p.topic_id = $1 GROUP BY partition_id`, topicID)
}

// CopiedAt is a time before the copy of the message at an offset. It is zero for one that was not copied.
func (s *Store) CopiedAt(ctx context.Context, partitionID, offset int64) (time.Time, error) {
	return one(ctx, s, "find when a message was copied", pgx.RowTo[time.Time],
		`SELECT copied_at FROM copy_marks WHERE partition_id = $1 AND end_offset > $2 ORDER BY end_offset LIMIT 1`, partitionID, offset)
}

// FirstCopiedSince is an offset at or before the first message that was copied after a time, if any was.
func (s *Store) FirstCopiedSince(ctx context.Context, partitionID int64, since time.Time) (offset int64, found bool, err error) {
	offsets, err := list(ctx, s, "find what was copied since", pgx.RowTo[int64],
		`SELECT first_offset FROM copy_marks WHERE partition_id = $1 AND copied_at >= $2 ORDER BY end_offset LIMIT 1`, partitionID, since)
	if err != nil || len(offsets) == 0 {
		return 0, false, err
	}
	return offsets[0], true, nil
}

// TopicIsAt tells whether a topic's messages live in a place now, whatever this replica's catalog says.
func (s *Store) TopicIsAt(ctx context.Context, topicID int64, place Placement) (bool, error) {
	found, err := list(ctx, s, "read the topic's placement", pgx.RowTo[Placement], `SELECT placement FROM topics WHERE id = $1`, topicID)
	return len(found) == 1 && found[0] == place, err
}

// Relocated is a partition or a subscription with its new resource.
type Relocated struct {
	ID       int64
	Resource string
	// Start is a partition's first message in the new place.
	Start Point
}

// Switch is all that changes when a move is done.
type Switch struct {
	Move                      *Move
	Partitions, Subscriptions []Relocated
	// Retention is what the new topics are set to keep.
	Retention time.Duration
	// Unused were made for partitions and subscriptions that have been deleted since.
	Unused []Resource
}

// MoveFinish gives the topic its new resources, and ends the lease under which it had the old ones.
func (tx *Tx) MoveFinish(ctx context.Context, lease Lease, change Switch) error {
	m := change.Move
	tx.lockTopic(m.TopicID)
	var released, finished bool
	tx.batch.Queue(`WITH gone AS (DELETE FROM leases WHERE topic_id = $1 AND token = $2 RETURNING 1) SELECT count(*) = 1 FROM gone`,
		lease.TopicID, lease.Token).QueryRow(func(row pgx.Row) error { return row.Scan(&released) })
	tx.batch.Queue(`
		WITH ended AS (
			UPDATE moves SET state = $2, source = $3, progress = $4, target = $5, reason = '', ended_at = now()
			WHERE id = $1 AND ended_at IS NULL RETURNING 1)
		SELECT count(*) = 1 FROM ended`, m.ID, MoveDone, asJSON(m.Source), asJSON(m.Progress), asJSON(Resources{Placement: m.Target.Placement}),
	).QueryRow(func(row pgx.Row) error { return row.Scan(&finished) })
	switch err := tx.flush(ctx); {
	case err != nil:
		return wrap("finish the move", err)
	case !released:
		return ErrFenced
	case !finished:
		return ErrMoveEnded
	}
	id, resource := func(r Relocated) int64 { return r.ID }, func(r Relocated) string { return r.Resource }
	tx.batch.Queue(`UPDATE topics SET placement = $2, backing = backing - 'missing' - 'capacity' WHERE id = $1`, m.TopicID, asJSON(m.Target.Placement))
	tx.batch.Queue(`
		UPDATE partitions p SET resource = given.resource, retention_seconds = $1, retained_since = 'epoch',
			start_offset = greatest(p.start_offset, given.start_offset), start_bytes = greatest(p.start_bytes, given.start_bytes)
		FROM unnest($2::bigint[], $3::text[], $4::bigint[], $5::bigint[]) AS given (id, resource, start_offset, start_bytes) WHERE p.id = given.id`,
		int64(change.Retention/time.Second), column(change.Partitions, id), column(change.Partitions, resource),
		column(change.Partitions, func(r Relocated) int64 { return r.Start.Offset }),
		column(change.Partitions, func(r Relocated) int64 { return r.Start.Bytes }))
	tx.batch.Queue(`
		UPDATE subscriptions s SET resource = given.resource FROM unnest($1::bigint[], $2::text[]) AS given (id, resource) WHERE s.id = given.id`,
		column(change.Subscriptions, id), column(change.Subscriptions, resource))
	queueLeftovers(&tx.batch, Resources{Placement: m.Target.Placement, List: change.Unused})
	return nil
}
