package owner

import (
	"context"
	"errors"
	"time"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
)

// forgetAfter is past the life of any message at Pub/Sub.
const forgetAfter = policy.MaxRetention + day

// sweep deletes the rows that go by their age, whether or not their topic has an owner.
func (o *Owner) sweep(ctx context.Context, now time.Time) error {
	return errors.Join(
		o.config.Store.SequencesForget(ctx, now.Add(-ledger.SequenceLife)),
		o.config.Store.MovesForget(ctx, now.Add(-forgetAfter)),
		o.config.Store.Sweep(ctx, now.Add(-2*store.ClaimGrace), now.Add(-forgetAfter)))
}
