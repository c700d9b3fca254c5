package pubsub

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/testkit/backendtest"
	"github.com/pulsub/pulsub/internal/testkit/pgtest/migrated"
)

func TestEmbeddedServiceConforms(t *testing.T) {
	t.Parallel()
	conform(t, google.Switches{}, backendtest.Options{})
}

func TestAwkwardEmbeddedServiceConforms(t *testing.T) {
	t.Parallel()
	conform(t, google.Switches{
		Seed: 1, ShortPulls: 0.5, EmptyPulls: 0.3, Duplicates: 0.01, Shuffle: true, QuotaErrors: 0.1, LostReplies: 0.05,
		LateSeeks: 100 * time.Millisecond, SlowCreates: 20 * time.Millisecond, Latency: time.Millisecond,
	}, backendtest.Options{Redelivers: true})
}

func conform(t *testing.T, switches google.Switches, options backendtest.Options) {
	service := startEmbedded(t, migrated.URL(t), "")
	service.Faults().Set(switches)
	t.Cleanup(func() {
		assert.Empty(t, service.TopicNames(), "the suite leaves nothing behind")
		assert.Empty(t, service.SubscriptionNames(), "the suite leaves nothing behind")
	})
	backendtest.Run(t, newBackend(t, Config{Endpoint: service.Addr()}), options)
}
