package handlers_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/pulsar/stats"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// counters are the figures that must survive a restart.
type counters struct{ in, bytesIn, out, bytesOut, storage, backlogSize int64 }

func countersOf(figures stats.Topic) counters {
	return counters{figures.MsgInCounter, figures.BytesInCounter, figures.MsgOutCounter, figures.BytesOutCounter, figures.StorageSize, figures.BacklogSize}
}

func TestCountersAreExactAndNeverFall(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 2, "fast", "slow")
	require.Equal(t, counters{}, countersOf(srv.Stats(topic)))

	// A message counts for its payload, key and properties: 10 bytes each.
	srv.Publish(topic, pulsubtest.Numbered("12345", 9)...)
	srv.PublishMessages(topic, pulsubtest.Message{Payload: "1234", Key: "56", Properties: map[string]string{"78": "90"}})
	srv.Consume(topic+"/subscription/fast", 10)
	srv.Consume(topic+"/subscription/slow", 3)
	for range 2 {
		figures := srv.Stats(topic)
		require.Equal(t, counters{in: 10, bytesIn: 100, out: 13, bytesOut: 130, storage: 100, backlogSize: 70}, countersOf(figures))
		require.InDelta(t, 10, float64(figures.AverageMsgSize), 1e-9)
		require.Equal(t, "slow", figures.OldestBacklogMessageSubscriptionName)
		require.Zero(t, figures.Subscriptions["fast"].MsgBacklog)
		require.EqualValues(t, 7, figures.Subscriptions["slow"].MsgBacklog)
		srv.Restart()
	}

	srv.Stats(topic) // The delete finds the topic loaded.
	srv.Expect(204, "DELETE", topic+"/subscription/slow", nil)
	for range 2 {
		require.Equal(t, counters{in: 10, bytesIn: 100, out: 13, bytesOut: 130, storage: 100}, countersOf(srv.Stats(topic)))
		srv.Restart()
	}
}

func TestStatsShowPublishersAndConsumers(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 2, "s")
	srv.Expect(200, "POST", topic+"/messages", `{"producerName":"till","messages":[{"payload":"ab"},{"payload":"cd"}]}`)

	var whole stats.Partitioned
	srv.JSON("GET", topic+"/partitioned-stats", nil, &whole)
	require.Len(t, whole.Partitions, 2)
	require.EqualValues(t, 1, whole.Partitions["persistent://public/default/orders-partition-1"].MsgInCounter)
	require.Len(t, whole.Publishers, 1, "one producer on two partitions")
	require.Equal(t, "till", whole.Publishers[0].ProducerName)
	require.Equal(t, "/127.0.0.1", whole.Publishers[0].Address)
	require.Positive(t, whole.MsgRateIn)
	require.InDelta(t, float64(2*whole.MsgRateIn), float64(whole.MsgThroughputIn), 1e-9)

	batch := receiveAsOne(t, srv, topic+"/subscription/s", 1, "consumerName=packer")
	s := srv.Stats(topic).Subscriptions["s"]
	require.Equal(t, []int64{2, 1, 1}, []int64{s.MsgBacklog, s.UnackedMessages, s.MsgOutCounter})
	require.Len(t, s.Consumers, 1)
	require.Equal(t, "packer", s.Consumers[0].ConsumerName)
	require.EqualValues(t, 1, s.Consumers[0].UnackedMessages)

	srv.Settle("rollback", topic+"/subscription/s", batch.Receipt)
	s = srv.Stats(topic).Subscriptions["s"]
	require.Equal(t, []int64{2, 0, 0}, []int64{s.MsgBacklog, s.UnackedMessages, s.Consumers[0].UnackedMessages})
	require.Positive(t, s.MsgRateRedeliver)
}

func TestInternalStatsShowLedgersAndAcknowledgedRanges(t *testing.T) {
	t.Parallel()
	srv, topic, subscription, ids := startWithBacklog(t, "0", "11", "222", "3333", "44444", "555555")
	first := pulsubtest.ParseID(t, ids[0]).Ledger
	receipt := receiveAsOne(t, srv, subscription, 6, "").Receipt
	require.Equal(t, 204, srv.Settle("commit", subscription, receipt, ids[0], ids[2], ids[3], ids[5]).Status)

	for range 2 {
		cursor := srv.Internals(topic).Cursors["s"]
		require.Equal(t, fmt.Sprint(first, ":0"), cursor.MarkDeletePosition)
		require.Equal(t, fmt.Sprintf("[(%[1]d:1..%[1]d:3],(%[1]d:4..%[1]d:5]]", first), cursor.IndividuallyDeletedMessages)
		require.EqualValues(t, 4, cursor.MessagesConsumedCounter)
		s := srv.Stats(topic).Subscriptions["s"]
		require.Equal(t, []int64{2, 7, 2}, []int64{s.MsgBacklog, s.BacklogSize, int64(s.NonContiguousDeletedMessagesRanges)})
		srv.Restart()
	}

	second := pulsubtest.ParseID(t, srv.Publish(topic, "new")[0]).Ledger
	require.Greater(t, second, first)
	require.Equal(t, []string{"11", "44444", "new"}, pulsubtest.Payloads(srv.Consume(subscription, 3)))
	internal := srv.Internals(topic)
	require.Equal(t, []stats.Ledger{{LedgerID: first, Entries: 6, Size: 21}, {LedgerID: second, Entries: 1, Size: 3}}, internal.Ledgers)
	require.Equal(t, []int64{7, 24}, []int64{internal.NumberOfEntries, internal.TotalSize})
	require.Equal(t, fmt.Sprint(second, ":0"), internal.LastConfirmedEntry)
	require.Equal(t, internal.LastConfirmedEntry, internal.Cursors["s"].MarkDeletePosition)
	require.Equal(t, "[]", internal.Cursors["s"].IndividuallyDeletedMessages)
}

func TestResourcesAreThoseThatGoogleHas(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	srv.CreateTopic("orders", 3, "a", "b")
	srv.CreateTopic("plain", 0, "a")
	orders := srv.Resources("persistent://public/default/orders")
	require.Equal(t, orders[1:2], srv.Resources("orders-partition-1"))

	var topics, subscriptions []string
	for _, partition := range append(orders, srv.Resources("plain")...) {
		topics = append(topics, partition.Topic)
		for _, path := range partition.Subscriptions {
			subscriptions = append(subscriptions, path)
		}
	}
	require.Len(t, subscriptions, 7)
	require.ElementsMatch(t, srv.PubSub.TopicNames(), topics)
	require.ElementsMatch(t, srv.PubSub.SubscriptionNames(), subscriptions)
}
