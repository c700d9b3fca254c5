//go:build google

package pubsub

import (
	"os"
	"testing"

	"github.com/pulsub/pulsub/internal/backend/verify"
	"github.com/pulsub/pulsub/internal/testkit/backendtest"
)

// TestGoogleConforms makes and deletes resources in a real project, and is billed.
func TestGoogleConforms(t *testing.T) {
	project := os.Getenv("PULSUB_TEST_PROJECT")
	if project == "" {
		t.Skip("PULSUB_TEST_PROJECT names no project")
	}
	b := newBackend(t, Config{
		Project:         project,
		Location:        os.Getenv("PULSUB_TEST_LOCATION"),
		CredentialsFile: os.Getenv("PULSUB_TEST_CREDENTIALS_FILE"),
	})
	backendtest.Run(t, b, verify.OnGoogle())
}
