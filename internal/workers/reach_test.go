package workers

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/config"
)

func TestOnlyTheOperatorLearnsWhyAConnectionCannotBeOpened(t *testing.T) {
	broken := config.Connection{Project: "shop-prod", CredentialsFile: filepath.Join(t.TempDir(), "secret.json")}
	reach, err := NewReach(nil, broken, nil, nil)
	require.NoError(t, err)
	_, err = reach.Connection(DefaultConnection)
	require.ErrorContains(t, err, "the server's log")
	require.NotContains(t, err.Error(), "secret.json")

	_, err = NewReach(nil, broken, map[string]config.Connection{"shop": broken}, nil)
	require.ErrorContains(t, err, "secret.json")
}
