package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// IngestProgress is how far one ingest subscription has been read.
type IngestProgress struct {
	// StoredUntil is a time before which nothing is known to wait. It is zero until that has been found out.
	StoredUntil time.Time
	// Retention is what its Google topic was last set to, or zero if that is not known.
	Retention time.Duration
}

// IngestProgressGet gives the zero value for a subscription of which nothing is recorded.
func (s *Store) IngestProgressGet(ctx context.Context, topicID int64, subscription string) (IngestProgress, error) {
	return one(ctx, s, "read an ingest's progress", func(row pgx.CollectableRow) (p IngestProgress, err error) {
		var until *time.Time
		if err = row.Scan(&until, &p.Retention); until != nil {
			p.StoredUntil = *until
		}
		return p, err
	}, `SELECT stored_until, retention_seconds * interval '1 second' FROM ingest_progress WHERE topic_id = $1 AND subscription = $2`, topicID, subscription)
}

// IngestProgressPut needs no fence: a deposed owner can only write an earlier time, which repeats messages and loses none.
func (s *Store) IngestProgressPut(ctx context.Context, topicID int64, subscription string, p IngestProgress) error {
	var until *time.Time
	if !p.StoredUntil.IsZero() {
		until = &p.StoredUntil
	}
	return s.write(ctx, "record an ingest's progress", `
		INSERT INTO ingest_progress VALUES ($1, $2, $3, $4)
		ON CONFLICT (topic_id, subscription) DO UPDATE SET stored_until = $3, retention_seconds = $4`,
		topicID, subscription, until, int64(p.Retention/time.Second))
}

// IngestStanding is what an operator must know of a topic's ingest.
type IngestStanding struct {
	RejectCounts
	// StoredUntil is the earliest among its ingest subscriptions, or nil if none has one yet.
	StoredUntil *time.Time
}

// IngestStandings gives those of all topics that have one, by id.
func (s *Store) IngestStandings(ctx context.Context) (map[int64]IngestStanding, error) {
	standings := map[int64]IngestStanding{}
	_, err := list(ctx, s, "read the ingests' standings", func(row pgx.CollectableRow) (id int64, err error) {
		var standing IngestStanding
		err = row.Scan(&id, &standing.Total, &standing.Kept, &standing.KeptBytes, &standing.StoredUntil)
		standings[id] = standing
		return id, err
	}, `SELECT topic_id, coalesce(total, 0), coalesce(kept, 0), coalesce(kept_bytes, 0), stored_until
		FROM ingest_reject_counts FULL JOIN (
			SELECT topic_id, min(stored_until) AS stored_until FROM ingest_progress p JOIN topics t ON t.id = topic_id
			WHERE backing->'ingest'->>'subscription' = subscription OR backing->'draining' @> jsonb_build_array(jsonb_build_object('subscription', subscription))
			GROUP BY topic_id) progress USING (topic_id)`)
	return standings, err
}

// TopicSetDraining replaces the ingests that are read until they are empty.
func (tx *Tx) TopicSetDraining(topicID int64, draining []Ingest) {
	tx.queueFor(topicID, `UPDATE topics SET backing = jsonb_set(backing, '{draining}', $2) WHERE id = $1`, topicID, asJSON(draining))
}

// IngestProgressDelete forgets a subscription that is being removed.
func (tx *Tx) IngestProgressDelete(topicID int64, subscription string) {
	tx.batch.Queue(`DELETE FROM ingest_progress WHERE topic_id = $1 AND subscription = $2`, topicID, subscription)
}
