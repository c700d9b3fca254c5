package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// Reject is a message that Google accepted on an ingest topic, and that its Pulsar topic could not store.
type Reject struct {
	// ID rises in the order of rejection.
	ID       int64
	GoogleID string
	TakenAt  time.Time
	Reason   string
	*pulsar.Entry
}

// RejectCounts are one topic's. Total includes the rejects that were deleted since.
type RejectCounts struct {
	Total, Kept, KeptBytes int64
}

// countRejects goes on from a query named changed, with one row of differences.
const countRejects = `
	INSERT INTO ingest_reject_counts AS c SELECT $1, total, kept, bytes FROM changed
	ON CONFLICT (topic_id) DO UPDATE SET total = c.total + excluded.total, kept = c.kept + excluded.kept, kept_bytes = c.kept_bytes + excluded.kept_bytes`

// RejectsInsert keeps and counts rejects, but for those that it has already.
func (s *Store) RejectsInsert(ctx context.Context, topicID int64, rejects []Reject) error {
	return s.write(ctx, "keep rejected messages", `
		WITH added AS (
			INSERT INTO ingest_rejects (topic_id, google_id, taken_at, reason, size, header, payload)
			SELECT $1, google_id, taken_at, reason, size, header::json, coalesce(payload, '')
			FROM unnest($2::text[], $3::timestamptz[], $4::text[], $5::int[], $6::text[], $7::bytea[]) AS given (google_id, taken_at, reason, size, header, payload)
			ON CONFLICT DO NOTHING RETURNING size),
		changed AS (SELECT count(*) AS total, count(*) AS kept, coalesce(sum(size), 0) AS bytes FROM added)`+countRejects,
		topicID,
		column(rejects, func(r Reject) string { return r.GoogleID }),
		column(rejects, func(r Reject) time.Time { return r.TakenAt }),
		column(rejects, func(r Reject) string { return r.Reason }),
		column(rejects, func(r Reject) int { return r.Size() }),
		column(rejects, func(r Reject) string { return asJSON(headerOf(r.Entry)) }),
		column(rejects, func(r Reject) []byte { return r.Payload }))
}

// RejectsDelete removes a topic's rejects up to an id, that one included.
func (s *Store) RejectsDelete(ctx context.Context, topicID, upTo int64) error {
	return s.write(ctx, "delete rejected messages", `
		WITH gone AS (DELETE FROM ingest_rejects WHERE topic_id = $1 AND id <= $2 RETURNING size),
		changed AS (SELECT 0 AS total, -count(*) AS kept, -coalesce(sum(size), 0) AS bytes FROM gone)`+countRejects, topicID, upTo)
}

// Rejects gives up to most of a topic's rejects after an id. It ends with the one that reaches mostBytes.
func (s *Store) Rejects(ctx context.Context, topicID, after int64, most, mostBytes int) ([]Reject, error) {
	return list(ctx, s, "read rejected messages", func(row pgx.CollectableRow) (r Reject, err error) {
		var header parkedHeader
		var payload []byte
		err = row.Scan(&r.ID, &r.GoogleID, &r.TakenAt, &r.Reason, &header, &payload)
		r.Entry = header.entry(payload)
		return r, err
	}, `SELECT id, google_id, taken_at, reason, header, payload FROM (
			SELECT *, sum(size) OVER (ORDER BY id) - size AS before FROM ingest_rejects WHERE topic_id = $1 AND id > $2 ORDER BY id LIMIT $3) page
		WHERE before < $4 ORDER BY id`, topicID, after, most, mostBytes)
}

// RejectCountsOf counts one topic's.
func (s *Store) RejectCountsOf(ctx context.Context, topicID int64) (RejectCounts, error) {
	return one(ctx, s, "count rejected messages", pgx.RowToStructByPos[RejectCounts],
		`SELECT total, kept, kept_bytes FROM ingest_reject_counts WHERE topic_id = $1`, topicID)
}
