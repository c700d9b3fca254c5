package handlers_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
)

// sequenced makes a request whose payloads are the producer's name and each sequence id.
func sequenced(producer string, ids ...int) map[string]any {
	var messages []map[string]any
	for _, id := range ids {
		messages = append(messages, map[string]any{"payload": fmt.Sprint(producer, id), "sequenceId": id})
	}
	return map[string]any{"producerName": producer, "messages": messages}
}

// duplicatesAmong publishes, and lists the sequence ids that were acknowledged as duplicates.
func duplicatesAmong(t *testing.T, client pulsubtest.Client, topic, producer string, ids ...int) (duplicates []int) {
	t.Helper()
	var reply pulsubtest.Published
	client.JSON("POST", topic+"/messages", sequenced(producer, ids...), &reply)
	for i, result := range reply.Results {
		require.Zero(t, result.ErrorCode, result.ErrorMsg)
		if strings.HasPrefix(result.MessageID, "-1:-1:") {
			duplicates = append(duplicates, ids[i])
		}
	}
	return duplicates
}

func TestDeduplicationActs(t *testing.T) {
	atBothLevels(t, map[string]func(*testing.T, *governed){
		"by name and sequence id": func(t *testing.T, g *governed) {
			require.Empty(t, duplicatesAmong(t, g.Client, g.topic, "off", 1, 1))
			g.set("deduplication", "true")
			require.Equal(t, []int{1}, duplicatesAmong(t, g.Client, g.topic, "a", 1, 1, 5))
			require.Equal(t, []int{3, 5}, duplicatesAmong(t, g.Client, g.topic, "a", 3, 5))
			require.Empty(t, duplicatesAmong(t, g.Client, g.topic, "b", 1))
			g.Publish(g.topic, "no id", "no id")
			require.Equal(t, []string{"off1", "off1", "a1", "a5", "b1", "no id", "no id"}, g.take(7))
			require.Zero(t, g.backlog())
		},
		"only for a name that was given": func(t *testing.T, g *governed) {
			g.set("deduplication", "true")
			require.Empty(t, duplicatesAmong(t, g.Client, g.topic, "", 5))
			require.Empty(t, duplicatesAmong(t, g.Client, g.topic, "", 1, 5))
			require.Equal(t, []int{2}, duplicatesAmong(t, g.Client, g.topic, "RestProducer", 2, 2))
			require.Empty(t, duplicatesAmong(t, g.Client, g.topic, "", 2))
			require.Equal(t, []string{"5", "1", "5", "RestProducer2", "2"}, g.take(5))
		},
		"off and on again": func(t *testing.T, g *governed) {
			for _, step := range []struct {
				on string
				id int
			}{{"true", 9}, {"false", 0}, {"true", 1}} {
				g.set("deduplication", step.on)
				require.Empty(t, duplicatesAmong(t, g.Client, g.topic, "p", step.id))
			}
			require.Equal(t, []int{1}, duplicatesAmong(t, g.Client, g.topic, "p", 1))
		},
		"a socket that reconnects": func(t *testing.T, g *governed) {
			g.set("deduplication", "true")
			for _, session := range [][2]string{{"", "first"}, {"", "second"}, {"&initialSequenceId=0", "repeat"}} {
				producer := g.dial("producer", "?producerName=p"+session[0])
				producer.Publish(session[1], "")
				producer.Close()
			}
			require.EqualValues(t, 2, g.backlog())
			require.Equal(t, []string{"first", "second"}, g.take(2))
		},
		"a socket that reconnects before its messages are stored": func(t *testing.T, g *governed) {
			g.set("deduplication", "true")
			g.exceedQuota("destination_storage", "producer_request_hold")
			producer := g.dial("producer", "?producerName=p")
			producer.Send(map[string]any{"payload": []byte("first")})
			producer.Close()
			producer = g.dial("producer", "?producerName=p")
			g.Expect(204, "POST", g.subscription+"/skip/10", nil)
			producer.Publish("second", "")
			require.EqualValues(t, 2, g.backlog())
		},
	})
}

func TestDeduplicationHoldsOverPartitionsFailuresAndRestarts(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 3, "s")
	srv.Expect(204, "POST", "/admin/v2/namespaces/public/default/deduplication", "true")
	require.Empty(t, duplicatesAmong(t, srv.Client, topic, "p", 0, 1, 2, 3))

	heal := refuseAfter(srv, "Publish", 0)
	srv.Expect(503, "POST", topic+"/messages", sequenced("p", 4, 5))
	heal()
	require.Equal(t, []int{3}, duplicatesAmong(t, srv.Client, topic, "p", 3, 4, 5), "a failed message is no duplicate")

	srv.Restart()
	require.Equal(t, []int{1, 2, 3, 4, 5}, duplicatesAmong(t, srv.Client, topic, "p", 1, 2, 3, 4, 5, 6))
	require.ElementsMatch(t, strings.Fields("p0 p1 p2 p3 p4 p5 p6"), pulsubtest.Payloads(srv.Consume(topic+"/subscription/s", 7)))
	requireDrained(t, srv, topic, "s")
}

func TestDeduplicationDropsNoRetryThatAGrowSendsElsewhere(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 2, "s")
	srv.Expect(204, "POST", topic+"/deduplicationEnabled", "true")
	// This is what a request leaves when the partition of the odd ids fails.
	require.Empty(t, duplicatesAmong(t, srv.Client, topic, "p", 6, 12))
	srv.Expect(204, "POST", topic+"/partitions", "3")
	srv.Restart()
	require.Equal(t, []int{6, 12}, duplicatesAmong(t, srv.Client, topic, "p", 6, 9, 12, 15), "all four go to partition 0")
	require.Equal(t, []int{9, 15}, duplicatesAmong(t, srv.Client, topic, "p", 9, 15))
	require.EqualValues(t, 4, backlogOfS(srv.Client, topic))
}

func TestDeduplicationKeepsASocketOnOnePartition(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 4, "s")
	srv.Expect(204, "POST", "/admin/v2/namespaces/public/default/deduplication", "true")
	sent := pulsubtest.Numbered("m", 5)
	// Each connection repeats all of the earlier ones' messages, and adds one.
	for count := range sent {
		producer := sockettest.Dial(t, socketAt(srv, "producer", topic, "?producerName=p&initialSequenceId=0"))
		for _, payload := range sent[:count+1] {
			producer.Publish(payload, "")
		}
		producer.Close()
	}
	require.EqualValues(t, len(sent), backlogOfS(srv.Client, topic))
	require.Equal(t, sent, pulsubtest.Payloads(srv.Consume(topic+"/subscription/s", len(sent))))
}

func TestSequenceIDsWithoutANameGetAWarning(t *testing.T) {
	w := newWorkerRig(t, false)
	topic := w.CreateTopic("orders", 0)
	w.putPublisher(nil)
	for _, path := range []string{topic, workerPath} {
		require.Contains(t, w.Expect(200, "POST", path+"/messages", sequenced("", 1)).Header.Get("Warning"), "Without a producerName")
		require.Empty(t, w.Expect(200, "POST", path+"/messages", sequenced("till", 1)).Header.Get("Warning"))
	}
}
