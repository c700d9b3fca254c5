//go:build java

package e2e_test

import (
	"flag"
	"net"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/proctest"
)

var recordFrames = flag.Bool("record-frames", false, "write what Pulsar's sockets send to "+recordedFrames)

// TestJavaSocketsSendWhatPulsarSends plays one script to Pulsar's own broker and to pulsub.
func TestJavaSocketsSendWhatPulsarSends(t *testing.T) {
	t.Parallel()
	fromPulsar := playSocketScript(t, realPulsar(t))
	if *recordFrames {
		require.NoError(t, os.WriteFile(recordedFrames, []byte(fromPulsar), 0o644))
	}
	recorded, err := os.ReadFile(recordedFrames)
	require.NoError(t, err)
	require.Equal(t, fromPulsar, string(recorded), "the recording is stale: run this test with -record-frames")
	require.Equal(t, fromPulsar, playSocketScript(t, proctest.Start(t).URL))
}

// realPulsar starts a broker for the test, unless PULSUB_TEST_PULSAR_URL names one.
func realPulsar(t *testing.T) (url string) {
	t.Helper()
	if url := os.Getenv("PULSUB_TEST_PULSAR_URL"); url != "" {
		return url
	}
	address := proctest.FreeAddress(t)
	_, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	_, binaryPort, err := net.SplitHostPort(proctest.FreeAddress(t))
	require.NoError(t, err)
	t.Cleanup(func() {
		output, err := exec.Command("../../scripts/real-pulsar", "stop", port).CombinedOutput()
		require.NoError(t, err, "%s", output)
	})
	output, err := exec.CommandContext(t.Context(), "../../scripts/real-pulsar", "start", port, "brokerServicePort="+binaryPort).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return "http://" + address
}
