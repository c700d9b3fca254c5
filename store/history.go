package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// WholeInstallation stands for the topic in the history of all topics together.
const WholeInstallation = 0

// Sample is one row of a topic's history. Times are epoch milliseconds.
type Sample struct {
	TopicID      int64
	Begins, Span int64
	// Backlog is nil if it was unknown. It and Storage are those at the end of the span.
	Backlog                                      *int64
	Storage                                      int64
	RateIn, RateOut, ThroughputIn, ThroughputOut float32
	// Settled says that the span ended without traffic, so that the sizes hold until the next sample.
	Settled bool
}

const sampleColumns = `topic_id, begins, span, backlog, storage, rate_in, rate_out, throughput_in, throughput_out, settled`

// HistoryAdd adds samples to the finest tier. One that another replica has added stays as it is.
func (s *Store) HistoryAdd(ctx context.Context, samples []Sample) error {
	return s.write(ctx, "record the history", `
		INSERT INTO history (`+sampleColumns+`, tier)
		SELECT *, 0 FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::real[], $7::real[], $8::real[], $9::real[], $10::boolean[])
		ON CONFLICT DO NOTHING`,
		column(samples, func(s Sample) int64 { return s.TopicID }),
		column(samples, func(s Sample) int64 { return s.Begins }),
		column(samples, func(s Sample) int64 { return s.Span }),
		column(samples, func(s Sample) *int64 { return s.Backlog }),
		column(samples, func(s Sample) int64 { return s.Storage }),
		column(samples, func(s Sample) float32 { return s.RateIn }),
		column(samples, func(s Sample) float32 { return s.RateOut }),
		column(samples, func(s Sample) float32 { return s.ThroughputIn }),
		column(samples, func(s Sample) float32 { return s.ThroughputOut }),
		column(samples, func(s Sample) bool { return s.Settled }))
}

// HistoryLatest gives the last sample of each topic that has one, and that of the installation.
func (s *Store) HistoryLatest(ctx context.Context) ([]Sample, error) {
	return list(ctx, s, "read the history", pgx.RowToStructByPos[Sample], `
		SELECT latest.* FROM (SELECT id FROM topics UNION ALL SELECT 0) AS wanted,
			LATERAL (SELECT `+sampleColumns+` FROM history WHERE topic_id = wanted.id ORDER BY begins DESC LIMIT 1) AS latest`)
}

// HistorySince gives a topic's samples from a time on and the last one before it, oldest first.
func (s *Store) HistorySince(ctx context.Context, topicID, since int64) ([]Sample, error) {
	return list(ctx, s, "read the history", pgx.RowToStructByPos[Sample], `
		SELECT `+sampleColumns+` FROM history
		WHERE topic_id = $1 AND begins >= coalesce((SELECT max(begins) FROM history WHERE topic_id = $1 AND begins < $2), $2)
		ORDER BY begins`, topicID, since)
}

// HistoryThin merges a tier's oldest samples into one span of the next tier, if that span ends by before, which must
// be a multiple of it. It drops those of deleted topics, and tells whether there was nothing left to merge.
func (s *Store) HistoryThin(ctx context.Context, tier int, span, before int64) (done bool, err error) {
	moved, err := list(ctx, s, "thin the history", pgx.RowTo[int64], `
		WITH oldest AS (SELECT min(begins) / $2 * $2 AS start FROM history WHERE tier = $1 AND begins < $3),
		fine AS (DELETE FROM history WHERE tier = $1 AND begins < (TABLE oldest) + $2 RETURNING *),
		coarse AS (
			INSERT INTO history (`+sampleColumns+`, tier)
			SELECT topic_id, (TABLE oldest), $2, (array_agg(backlog ORDER BY begins DESC))[1], (array_agg(storage ORDER BY begins DESC))[1],
				sum(rate_in * span) / $2, sum(rate_out * span) / $2, sum(throughput_in * span) / $2, sum(throughput_out * span) / $2,
				(array_agg(settled ORDER BY begins DESC))[1], $1 + 1
			FROM fine WHERE topic_id = 0 OR topic_id IN (SELECT id FROM topics) GROUP BY topic_id
			ON CONFLICT DO NOTHING)
		SELECT count(*) FROM fine`, tier, span, before)
	return err == nil && moved[0] == 0, err
}

// HistoryForget drops one page of a tier's samples from before a time, and tells whether that was all. A topic's
// last sample before that time stays, since it may still hold.
func (s *Store) HistoryForget(ctx context.Context, tier int, before int64) (done bool, err error) {
	deleted, err := s.exec(ctx, "trim the history", `
		DELETE FROM history WHERE ctid = ANY(ARRAY(
			SELECT ctid FROM history old WHERE tier = $1 AND begins < $2 AND (
				(topic_id <> 0 AND NOT EXISTS (SELECT FROM topics WHERE id = topic_id))
				OR EXISTS (SELECT FROM history WHERE topic_id = old.topic_id AND begins > old.begins AND begins < $2))
			LIMIT $3))`, tier, before, purgeRows)
	return deleted < purgeRows, err
}
