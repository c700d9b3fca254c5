package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// ClaimGrace is the longest that an expired claim can still stand, because its holder had nobody to renew it with.
const ClaimGrace = 10 * time.Minute

// Claimant is one run of a query that reads a subscription by offsets.
type Claimant struct{ Query, Run string }

// Claim is a claimant's request for a subscription.
type Claim struct {
	TopicID      int64
	Subscription string
	Claimant
	// TakeOver lets it replace another run of its own query.
	TakeOver bool
	// Life is how long it will last, and Grace how long past its expiry another's still counts.
	Life, Grace time.Duration
}

// ClaimPut takes or renews a claim, unless another stands. It gives the holder, who may be unknown if that
// is not the claimant.
func (s *Store) ClaimPut(ctx context.Context, c Claim) (Claimant, error) {
	return one(ctx, s, "claim a subscription", pgx.RowToStructByPos[Claimant], `
		WITH taken AS (
			INSERT INTO claims SELECT id, sha256($2), $3, $4, now() + $6 FROM topics WHERE id = $1
			ON CONFLICT (topic_id, subscription_hash) DO UPDATE SET query = $3, run = $4, expires_at = excluded.expires_at
				WHERE (claims.query = $3 AND (claims.run = $4 OR $5)) OR claims.expires_at + $7 < now()
			RETURNING query, run)
		SELECT query, run FROM taken UNION ALL
		SELECT query, run FROM claims WHERE topic_id = $1 AND subscription_hash = sha256($2) AND NOT EXISTS (SELECT FROM taken)`,
		c.TopicID, []byte(c.Subscription), c.Query, c.Run, c.TakeOver, c.Life, c.Grace)
}

// ClaimDelete gives a claim up, if the claimant still has it.
func (s *Store) ClaimDelete(ctx context.Context, topicID int64, subscription string, by Claimant) error {
	return s.write(ctx, "release a subscription",
		`DELETE FROM claims WHERE topic_id = $1 AND subscription_hash = sha256($2) AND query = $3 AND run = $4`,
		topicID, []byte(subscription), by.Query, by.Run)
}
