//go:build emulator

package pubsub

import (
	"testing"

	"github.com/pulsub/pulsub/internal/testkit/backendtest"
	"github.com/pulsub/pulsub/internal/testkit/emulatortest"
)

func TestEmulatorConforms(t *testing.T) {
	b := newBackend(t, Config{Endpoint: emulatortest.Start(t)})
	backendtest.Run(t, b, backendtest.Options{StartsInThePast: true})
}
