package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Loss is something that a recovery could not take back.
type Loss struct {
	// Subject is a resource's path, or says which messages or which place.
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
}

func lossColumns(losses []Loss) []any {
	return []any{column(losses, func(l Loss) string { return l.Subject }), column(losses, func(l Loss) string { return l.Reason })}
}

// LossesSet replaces the resources that were not taken back. One that was accepted stays so. Unless the list is whole, it only adds.
func (s *Store) LossesSet(ctx context.Context, resources []Loss, isWhole bool) error {
	return s.write(ctx, "record what was not taken back", `
		WITH gone AS (DELETE FROM losses WHERE $3 AND is_resource AND subject <> ALL(coalesce($1::text[], '{}')))
		INSERT INTO losses SELECT *, true FROM unnest($1::text[], $2::text[])
		ON CONFLICT (subject) DO UPDATE SET reason = excluded.reason WHERE losses.reason <> excluded.reason`, append(lossColumns(resources), isWhole)...)
}

// LossesAdd records messages that are gone.
func (s *Store) LossesAdd(ctx context.Context, messages []Loss) error {
	return s.write(ctx, "record lost messages",
		`INSERT INTO losses SELECT *, false FROM unnest($1::text[], $2::text[]) ON CONFLICT DO NOTHING`, lossColumns(messages)...)
}

// Losses gives the lost messages that have not been accepted, and the subjects of the resources that have.
func (s *Store) Losses(ctx context.Context) (messages []Loss, accepted []string, err error) {
	batch := &pgx.Batch{}
	queue(batch, &messages, pgx.RowToStructByPos[Loss], `SELECT subject, reason FROM losses WHERE NOT is_resource ORDER BY subject`)
	queue(batch, &accepted, pgx.RowTo[string], `SELECT subject FROM losses WHERE accepted`)
	err = s.send(ctx, "read what was not taken back", batch)
	return messages, accepted, err
}

// LossesAccept gives up on some. A resource's row stays, so that no later recovery counts it or takes it back.
func (s *Store) LossesAccept(ctx context.Context, subjects []string) error {
	return s.write(ctx, "accept the losses", `
		WITH gone AS (DELETE FROM losses WHERE subject = ANY($1) AND NOT is_resource)
		UPDATE losses SET accepted = true WHERE subject = ANY($1) AND is_resource`, subjects)
}
