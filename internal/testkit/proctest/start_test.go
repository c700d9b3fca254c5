package proctest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEnvironHidesTheDevelopersOwnSettings(t *testing.T) {
	hidden := []string{"PULSUB_PROJECT", "PUBSUB_EMULATOR_HOST", "GOOGLE_CLOUD_PROJECT"}
	for _, name := range append(hidden, "UNRELATED") {
		t.Setenv(name, "outer")
	}
	env := Environ("PULSUB_PROJECT=inner")
	for _, name := range hidden {
		require.False(t, slices.Contains(env, name+"=outer"), name)
	}
	require.True(t, slices.Contains(env, "UNRELATED=outer"))
	require.True(t, slices.Contains(env, "PULSUB_PROJECT=inner"))
}
