package recovery

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/readback"
)

func TestAProbeEndsAtTheFirstMessageSinceTheBreakWhereOrderHolds(t *testing.T) {
	t.Parallel()
	began := time.Now()
	for name, c := range map[string]struct {
		ledgers []int64
		age     time.Duration
		perKey  bool
		want    error
	}{
		"after an older one":        {ledgers: []int64{5, 10}, want: readback.ErrEnough},
		"long before the probe":     {ledgers: []int64{10}, age: time.Hour, want: readback.ErrEnough},
		"before the seek has acted": {ledgers: []int64{10, 7}, want: errProven},
		"with order per key":        {ledgers: []int64{5, 10, 7}, perKey: true, want: errProven},
	} {
		p := probe{until: 10, proves: func(d *backend.Delivery) bool { return d.Position.Ledger == 7 }}
		p.placement.OrderPerKey = c.perKey
		deliveries := make([]backend.Delivery, len(c.ledgers))
		for i, id := range c.ledgers {
			deliveries[i].Position.Ledger, deliveries[i].PublishTime = id, began.Add(-c.age)
		}
		_, err := p.noter(began)(t.Context(), deliveries)
		require.ErrorIs(t, err, c.want, name)
	}
}

func TestUnlikelyProbesRunAFewAtATime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var ran atomic.Int64
		began := time.Now()
		require.NoError(t, likeliestFirst(t.Context(), make([]probe, MaxScans+3*unlikelyAtOnce), func(context.Context, probe) error {
			ran.Add(1)
			time.Sleep(time.Minute)
			return nil
		}))
		require.EqualValues(t, MaxScans+3*unlikelyAtOnce, ran.Load())
		require.Equal(t, 4*time.Minute, time.Since(began))
	})
}
