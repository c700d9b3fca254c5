package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A scratch resource is one that a replica uses for a while and that no table lists. Its tombstone is
// written before it is created and then kept from falling due, so the reconciler removes it if the replica dies.

// Scratch is a hold on a scratch resource's tombstone.
type Scratch struct {
	ID int64
	// DueAt is by the database's clock. The reconciler changes it when it takes the tombstone, and so ends the hold.
	DueAt time.Time
}

// ScratchInsert stores a tombstone that is due after term. It is owed two passes, since the create may land late.
func (s *Store) ScratchInsert(ctx context.Context, resources Resources, term time.Duration) (Scratch, error) {
	return one(ctx, s, "record a scratch resource", pgx.RowToStructByPos[Scratch], `
		INSERT INTO tombstones (resources, passes, due_at) VALUES ($1, $2, now() + $3::interval) RETURNING id, due_at`,
		asJSON(resources), leftoverPasses, term)
}

// ScratchRenew makes the tombstone due after term, unless the reconciler has taken it.
func (s *Store) ScratchRenew(ctx context.Context, hold Scratch, term time.Duration) (renewed Scratch, held bool, err error) {
	updated, err := list(ctx, s, "renew a scratch resource", pgx.RowToStructByPos[Scratch], `
		UPDATE tombstones SET due_at = now() + $3::interval WHERE id = $1 AND due_at = $2 RETURNING id, due_at`,
		hold.ID, hold.DueAt, term)
	if err != nil || len(updated) == 0 {
		return hold, false, err
	}
	return updated[0], true, nil
}

// ScratchDelete drops the tombstone of a resource that is gone for certain.
func (s *Store) ScratchDelete(ctx context.Context, hold Scratch) error {
	return s.write(ctx, "forget a scratch resource", `DELETE FROM tombstones WHERE id = $1`, hold.ID)
}
