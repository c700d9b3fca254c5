package handlers_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestAReadOnAnotherReplicaIsNeverStale(t *testing.T) {
	t.Parallel()
	writer := pulsubtest.Start(t)
	reader := writer.Replica()
	for i := range 15 {
		name := fmt.Sprint("t", i)
		topic := writer.CreateTopic(name, 1)
		require.JSONEq(t, `["persistent://public/default/`+name+`"]`, reader.Expect(200, "GET", pulsubtest.Namespace+"/partitioned", nil).Body)
		writer.Expect(204, "POST", topic+"/partitions", 2)
		require.Equal(t, 2, reader.Partitions(topic))
		writer.Expect(204, "PUT", topic+"/subscription/s", nil)
		require.JSONEq(t, `["s"]`, reader.Expect(200, "GET", topic+"/subscriptions", nil).Body)
		writer.Publish(topic, "m")
		require.EqualValues(t, 1, reader.Stats(topic).Subscriptions["s"].MsgBacklog)
		writer.Expect(204, "DELETE", topic+"/partitions", nil)
		reader.Expect(404, "GET", topic+"/partitioned-stats", nil)
		writer, reader = reader, writer
	}
}

func TestAnyReplicaServesATopicThroughItsOwner(t *testing.T) {
	t.Parallel()
	owner, topic, subscription, _ := startWithBacklog(t, "a")
	other := owner.Replica()
	other.Publish(topic, "b")
	other.Expect(204, "PUT", topic+"/subscription/replay", "earliest")

	batch := receiveAsOne(t, other, subscription, 1, "")
	require.Equal(t, 204, other.Settle("extend", subscription, batch.Receipt).Status)
	require.Equal(t, 204, other.Settle("rollback", subscription, batch.Receipt).Status)
	batch = receiveAsOne(t, owner, subscription, 1, "")
	require.Equal(t, 204, other.Settle("commit", subscription, batch.Receipt).Status)
	require.Equal(t, 409, other.Settle("commit", subscription, batch.Receipt).Status)

	figures := other.Stats(topic)
	require.Equal(t, strings.TrimPrefix(owner.URL, "http://"), figures.OwnerBroker)
	require.Equal(t, []int64{1, 2}, []int64{figures.Subscriptions["s"].MsgBacklog, figures.Subscriptions["replay"].MsgBacklog})
	require.Len(t, other.Internals(topic).Ledgers, 1, "the topic never moved")
}

func TestAStoppingOwnerHandsItsTopicsOver(t *testing.T) {
	t.Parallel()
	owner, topic, subscription, _ := startWithBacklog(t, "committed", "out")
	other := owner.Replica()
	other.Consume(subscription, 1)
	receiveAsOne(t, other, subscription, 1, "deadline=300")
	received := other.StartReceive(subscription)

	owner.Shutdown()
	require.Equal(t, 200, received().Status)
	other.Publish(topic, "after")
	require.Equal(t, []string{"out", "after"}, pulsubtest.Payloads(other.Consume(subscription, 2)))
	require.Equal(t, strings.TrimPrefix(other.URL, "http://"), other.Stats(topic).OwnerBroker)
	requireDrained(t, other, topic, "s")
}
