//go:build google

package lite

import (
	"os"
	"testing"

	"github.com/pulsub/pulsub/internal/backend/verify"
	"github.com/pulsub/pulsub/internal/testkit/backendtest"
)

// TestGoogleConforms makes and deletes resources in a real project, and is billed.
func TestGoogleConforms(t *testing.T) {
	config := Config{
		Project: os.Getenv("PULSUB_TEST_PROJECT"), Location: os.Getenv("PULSUB_TEST_LITE_LOCATION"),
		Reservation: os.Getenv("PULSUB_TEST_LITE_RESERVATION"), CredentialsFile: os.Getenv("PULSUB_TEST_CREDENTIALS_FILE"),
	}
	if config.Project == "" || config.Location == "" {
		t.Skip("PULSUB_TEST_PROJECT and PULSUB_TEST_LITE_LOCATION name no Lite location")
	}
	backendtest.Run(t, newBackend(t, config), verify.OnGoogle())
}
