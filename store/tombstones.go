package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// LateCreates is how long after a change one of its creates may still reach the backend: the call may be held up
// on its way, or come from a replica that has not noticed that the change was taken over.
const LateCreates = 20 * time.Minute

const (
	// firstAttempt is how long the reconciler leaves a new tombstone to the request that wrote it.
	firstAttempt   = 10 * time.Second
	leftoverPasses = 2
	// purgeRows keeps each delete of a large ledger short.
	purgeRows = 10_000
)

// Tombstone names resources that nothing uses any more.
type Tombstone struct {
	ID        int64
	Resources Resources
	// Partitions are the deleted partitions, whose ledgers are still to be purged.
	Partitions []int64
	Passes     int
}

// TombstoneInsert records what a delete leaves behind of a topic. The tombstone has its id once tx is committed.
func (tx *Tx) TombstoneInsert(of *Topic, resources []Resource, partitions []int64) *Tombstone {
	passes := passesAfter(of.ChangedAt)
	if len(of.Backing.Missing) > 0 {
		passes = leftoverPasses // A repair that failed leaves no trace of its creates.
	}
	return queueTombstone(&tx.batch, &Tombstone{Resources: Resources{Placement: of.Placement, List: resources}, Partitions: partitions, Passes: passes})
}

// passesAfter spares Google's quota a second pass where no create can be under way any more.
func passesAfter(lastChange time.Time) int {
	if time.Since(lastChange) < LateCreates {
		return leftoverPasses
	}
	return 1
}

func queueLeftovers(batch *pgx.Batch, resources Resources) []*Tombstone {
	if len(resources.List) == 0 {
		return nil
	}
	return []*Tombstone{queueTombstone(batch, &Tombstone{Resources: resources, Passes: leftoverPasses})}
}

func queueTombstone(batch *pgx.Batch, tombstone *Tombstone) *Tombstone {
	batch.Queue(`INSERT INTO tombstones (resources, partitions, passes, due_at) VALUES ($1, $2, $3, now() + $4::interval) RETURNING id`,
		asJSON(tombstone.Resources), tombstone.Partitions, tombstone.Passes, firstAttempt,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&tombstone.ID) })
	return tombstone
}

// TombstoneTakeDue takes the tombstone that has been due for longest, or nil, and makes it due again after retry.
func (s *Store) TombstoneTakeDue(ctx context.Context, retry time.Duration) (*Tombstone, error) {
	return one(ctx, s, "take a tombstone", pgx.RowToAddrOfStructByPos[Tombstone], `
		UPDATE tombstones SET due_at = now() + $1::interval
		WHERE id = (SELECT id FROM tombstones WHERE due_at <= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
		RETURNING id, resources, partitions, passes`, retry)
}

// TombstonePassed records that the resources were removed. If another pass is owed, it is due after LateCreates.
func (s *Store) TombstonePassed(ctx context.Context, tombstone *Tombstone) error {
	const purged = `WITH purged AS (DELETE FROM ledgers WHERE partition_id = ANY($2)) `
	if tombstone.Passes > 1 {
		return s.write(ctx, "postpone the tombstone", purged+`UPDATE tombstones SET passes = $3, due_at = now() + $4::interval WHERE id = $1`,
			tombstone.ID, tombstone.Partitions, tombstone.Passes-1, LateCreates)
	}
	return s.write(ctx, "delete the tombstone", purged+`DELETE FROM tombstones WHERE id = $1`, tombstone.ID, tombstone.Partitions)
}

// SegmentsPurge deletes one page of the segments of deleted partitions, and tells whether that was all.
func (s *Store) SegmentsPurge(ctx context.Context, partitions []int64) (done bool, err error) {
	deleted, err := s.exec(ctx, "purge segments", `
		DELETE FROM segments WHERE ctid = ANY(ARRAY(SELECT ctid FROM segments WHERE partition_id = ANY($1) LIMIT $2))`, partitions, purgeRows)
	return deleted < purgeRows, err
}
