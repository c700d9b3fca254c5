package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestVerifyChecksALiteLocation(t *testing.T) {
	t.Parallel()
	service := pulsubtest.Start(t).PubSub
	code, stdout, stderr := runToExit(t, "verify", "--lite", "--location", "us-central1-a", "--pubsub-endpoint", service.Addr())
	assert.Zero(t, code, stdout+stderr)
	assert.Contains(t, stdout, "ok    a topic grows, and its subscriptions follow")
	assert.Empty(t, service.LiteTopicNames())

	for flag, reason := range map[string]string{"--lite": "needs a --location", "--reservation=shared": "add --lite"} {
		code, _, stderr = runToExit(t, "verify", flag, "--pubsub-endpoint", service.Addr())
		assert.Equal(t, 2, code)
		assert.Contains(t, stderr, reason)
	}
}
