//go:build emulator

package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/emulatortest"
	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func startOnEmulator(t *testing.T) (*proctest.Process, pulsubtest.Client) {
	t.Helper()
	p := proctest.StartWithEnv(t, []string{"PUBSUB_EMULATOR_HOST=" + emulatortest.Start(t)})
	require.NotContains(t, p.Logs(), "embedded Pub/Sub")
	return p, pulsubtest.NewClient(t, p.URL)
}

func TestEmulatorCarriesATopicThroughAGrowAndARestart(t *testing.T) {
	t.Parallel()
	p, c := startOnEmulator(t)
	topic := c.CreateTopic("orders", 2, "s")
	consume := func(want []string) {
		t.Helper()
		require.ElementsMatch(t, want, pulsubtest.Payloads(c.Consume(topic+"/subscription/s", len(want))))
	}
	before, grown := pulsubtest.Numbered("before", 20), pulsubtest.Numbered("grown", 20)
	c.Publish(topic, before...)
	consume(before)

	c.Expect(204, "POST", topic+"/partitions", 4)
	c.Publish(topic, grown...)
	consume(grown)

	// One of these is out, and the others are read ahead, when the server stops.
	pending := pulsubtest.Numbered("pending", 20)
	c.Publish(topic+"-partition-3", pending...)
	require.Len(t, c.Receive(topic+"/subscription/s", "max=1&wait=30").Messages, 1)
	p.Restart()
	require.Equal(t, pending, pulsubtest.Payloads(c.Consume(topic+"/subscription/s", len(pending))))
	figures := c.Stats(topic)
	require.Equal(t, []int64{60, 0}, []int64{figures.MsgInCounter, figures.Subscriptions["s"].MsgBacklog})
	c.Expect(204, "DELETE", topic+"/partitions", nil)
}

func TestEmulatorReplaysFromTheEarliestMessage(t *testing.T) {
	t.Parallel()
	_, c := startOnEmulator(t)
	require.Contains(t, c.Expect(412, "PUT", "/admin/persistent/p/standalone-lite/ns/x", nil).Reason(), "emulator")
	c.Expect(200, "GET", "/admin/v2/brokers/health", nil)
	topic := c.CreateTopic("orders", 0)
	sent := pulsubtest.Numbered("m", 20)
	c.Publish(topic, sent...)
	c.Expect(204, "PUT", topic+"/subscription/s", "earliest")
	require.Equal(t, sent, pulsubtest.Payloads(c.Consume(topic+"/subscription/s", len(sent))))
}
