package workers

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/backend/native"
	"github.com/pulsub/pulsub/internal/session"
)

func TestOnlyTheOperatorLearnsWhyAConnectionCannotBeOpened(t *testing.T) {
	broken := native.Config{Project: "shop-prod", CredentialsFile: filepath.Join(t.TempDir(), "secret.json")}
	reach, err := NewReach(session.Relay{}, broken, nil, nil)
	require.NoError(t, err)
	_, err = reach.Connection(DefaultConnection)
	require.ErrorContains(t, err, "the server's log")
	require.NotContains(t, err.Error(), "secret.json")

	_, err = NewReach(session.Relay{}, broken, map[string]native.Config{"shop": broken}, nil)
	require.ErrorContains(t, err, "secret.json")
}
