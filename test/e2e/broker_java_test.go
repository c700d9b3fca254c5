//go:build java

package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/proctest"
)

var broker struct {
	starting sync.Once
	url      string
	err      error
}

// realPulsar gives the broker that PULSUB_TEST_PULSAR_URL names, or else one that all tests share, since a start is slow.
// Each test keeps to a tenant of its own.
func realPulsar(t *testing.T) (url string) {
	t.Helper()
	if url := os.Getenv("PULSUB_TEST_PULSAR_URL"); url != "" {
		return url
	}
	address, binaryAddress := proctest.FreeAddress(t), proctest.FreeAddress(t)
	broker.starting.Do(func() {
		_, port, _ := strings.Cut(address, ":")
		_, binaryPort, _ := strings.Cut(binaryAddress, ":")
		stopShared = func() error { return runBrokerScript("stop", port) }
		broker.url, broker.err = "http://"+address, runBrokerScript("start", port, "brokerServicePort="+binaryPort)
	})
	require.NoError(t, broker.err)
	return broker.url
}

func runBrokerScript(args ...string) error {
	if output, err := exec.Command("../../scripts/real-pulsar", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("real-pulsar %s: %w\n%s", args[0], err, output)
	}
	return nil
}
