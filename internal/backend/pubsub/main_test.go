package pubsub

import (
	"cmp"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/backend/backendtest"
)

func newBackend(t *testing.T, config Config) *Backend {
	t.Helper()
	config.Project = cmp.Or(config.Project, "local")
	config.Installation = backendtest.Installation
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	b, err := New(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	return b
}
