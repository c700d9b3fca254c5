package rangeread_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/broker/rangeread"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestAnotherReplicaCleansUpAfterACrash(t *testing.T) {
	t.Parallel()
	survivor := pulsubtest.Start(t)
	f := connect(t, survivor.DatabaseURL, survivor.PubSub)
	p := f.partition("crash", 5)
	p.expect(t, f.pool(func(c *rangeread.Config) { c.AbandonAfter = 2 * time.Second }), 0, 5, unlimited)
	require.Len(t, f.google.SubscriptionNames(), 1)

	// Cut off from both, the pool can clean up no more than a dead process can.
	require.NoError(t, f.backend.Close())
	f.store.Close()

	f.awaitSubscriptions(0)
	assert.Len(t, f.google.TopicNames(), 1)
}
