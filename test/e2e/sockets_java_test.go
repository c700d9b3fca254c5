//go:build java

package e2e_test

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/proctest"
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
