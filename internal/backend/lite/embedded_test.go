package lite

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
	conform(t, google.Switches{})
}

// Lost replies are left to publish_test.go: after one, Append is right to fail.
func TestAwkwardEmbeddedServiceConforms(t *testing.T) {
	t.Parallel()
	conform(t, google.Switches{
		Seed: 1, LiteGaps: 0.3, LiteOneStream: true, QuotaErrors: 0.1, SlowCreates: 20 * time.Millisecond, Latency: time.Millisecond,
	})
}

func conform(t *testing.T, switches google.Switches) {
	service := startEmbedded(t, migrated.URL(t), "")
	service.Faults().Set(switches)
	t.Cleanup(func() {
		assert.Empty(t, append(service.LiteTopicNames(), service.LiteSubscriptionNames()...), "the suite leaves nothing behind")
	})
	backendtest.Run(t, newBackend(t, Config{Endpoint: service.Addr()}), backendtest.Options{Quiet: 150 * time.Millisecond})
}
