package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/config"
)

func TestAMisspeltVariableIsNamedWithoutItsValue(t *testing.T) {
	require.Equal(t, []string{"PULSUB_AUTH_SECRETFILE", "PULSUB_DATABASE"}, config.StrayVariables([]string{
		"PULSUB_DATABASE=postgres://u:secret@db", "PULSUB_AUTH_SECRETFILE=key", "PULSUB_AUTH_SECRET_FILE=key", "PULSUB_CONFIG=x.yaml",
		"PULSUB_TOKEN=t", "PULSUB_SERVICE_HOST=10.0.0.1", "PULSUB_PORT_8080_TCP=tcp://10.0.0.1:8080", "HOME=/",
	}))
}
