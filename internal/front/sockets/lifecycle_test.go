package sockets_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
)

// oneOfEach connects to the topic t in every way. The readers and consumers then have no room left.
func oneOfEach(r replica) []*sockettest.Socket {
	all := []*sockettest.Socket{
		r.dial("consumer", "t/s?receiverQueueSize=1"), r.dial("reader", "t?receiverQueueSize=1"),
		r.dial("several", "several?topics=t&receiverQueueSize=1"), r.dial("producer", "t"),
	}
	all[3].Publish("a", "")
	for _, socket := range all[:3] {
		socket.Next()
	}
	return all
}

func TestEverySocketFollowsAGrow(t *testing.T) {
	r := start(t)
	topic := r.CreateTopic("t", 2)
	receivers := []*sockettest.Socket{r.dial("consumer", "t/s"), r.dial("reader", "t"), r.dial("several", "several?topics=t")}
	producer := r.dial("producer", "t?messageRoutingMode=RoundRobinPartition")
	producer.Publish("before", "")
	r.grow(topic, 5)
	payloads, used := pulsubtest.Numbered("m", 5), map[int]bool{}
	for _, payload := range payloads {
		used[idOf(t, producer.Publish(payload, "")).Partition] = true
	}
	require.Len(t, used, 5)
	for _, receiver := range receivers {
		require.ElementsMatch(t, append(payloads, "before"), receiver.Take(6))
	}
}

func TestStatisticsShowSocketsWhileTheyAreConnected(t *testing.T) {
	r := start(t)
	topic := r.CreateTopic("t", 0)
	producer, reader := r.dial("producer", "t?producerName=till"), r.dial("reader", "t?readerName=auditor")
	consumer := r.dial("consumer", "t/s?consumerName=packer&subscriptionType=Key_Shared&receiverQueueSize=10")
	producer.Publish("a", "")
	consumer.Next()
	pulsubtest.Eventually(t, "the delivery shows", func() bool { return r.Stats(topic).MsgOutCounter == 1 })

	figures := r.Stats(topic)
	require.Len(t, figures.Publishers, 1)
	require.Equal(t, "till", figures.Publishers[0].ProducerName)
	require.Regexp(t, `^/127\.0\.0\.1:\d+$`, figures.Publishers[0].Address)
	require.Equal(t, "Key_Shared", figures.Subscriptions["s"].Type)
	shown := figures.Subscriptions["s"].Consumers[0]
	require.Equal(t, "packer", shown.ConsumerName)
	require.EqualValues(t, 1, shown.UnackedMessages)
	require.EqualValues(t, 9, shown.AvailablePermits)
	require.Contains(t, r.Do(http.MethodGet, topic+"/stats", nil).Body, `"consumerName":"auditor"`)

	for _, socket := range []*sockettest.Socket{producer, reader, consumer} {
		socket.Close()
	}
	pulsubtest.Eventually(t, "none shows", func() bool {
		figures := r.Stats(topic)
		return len(figures.Publishers) == 0 && len(figures.Subscriptions) == 1 && len(figures.Subscriptions["s"].Consumers) == 0
	})
}

func TestAnySocketHoldsOffADelete(t *testing.T) {
	r := start(t)
	for role, rest := range map[string]string{"producer": "t", "consumer": "t/s", "reader": "t", "several": "s?topics=t"} {
		topic := r.CreateTopic("t", 2)
		socket := r.dial(role, rest)
		r.Expect(http.StatusPreconditionFailed, http.MethodDelete, topic+"/partitions", nil)
		socket.Close()
		pulsubtest.Eventually(t, "the delete works", func() bool {
			return r.Do(http.MethodDelete, topic+"/partitions", nil).Status == http.StatusNoContent
		})
	}
}

func TestAForcedDeleteClosesSocketsWithTheReason(t *testing.T) {
	r := start(t)
	all := oneOfEach(r)
	r.Expect(http.StatusNoContent, http.MethodDelete, pulsubtest.Namespace+"/t?force=true", nil)
	for _, socket := range all {
		require.Contains(t, socket.Closed(4404), "not found")
	}
}

func TestAStopClosesSocketsAndWaitsForNoClient(t *testing.T) {
	r := start(t)
	all := oneOfEach(r)
	deaf, _, err := websocket.Dial(t.Context(), r.url("consumer", "big/s"), nil) //nolint:bodyclose // Dial closes it.
	require.NoError(t, err)
	defer deaf.CloseNow() //nolint:errcheck // The server has cut it off.
	for range 4 {
		r.Publish(pulsubtest.Namespace+"/big", strings.Repeat("x", 5<<20))
	}
	pulsubtest.Eventually(t, "they are being written", func() bool { return r.Stats(pulsubtest.Namespace+"/big").MsgOutCounter > 0 })

	r.Restart()
	for _, socket := range all {
		require.Contains(t, socket.Closed(websocket.StatusServiceRestart), "reconnect")
	}
	require.Len(t, r.dial("consumer", "big/s").Take(4), 4)
}

func TestAReplicaPassesSocketsOnToTheOwner(t *testing.T) {
	owner := start(t)
	topic := owner.CreateTopic("t", 0)
	owner.dial("consumer", "t/busy")
	front := owner.another()
	all := oneOfEach(front)
	front.refusal(http.StatusConflict, "consumer", "t/busy")
	require.Len(t, owner.Stats(topic).Publishers, 1)
	socket, handshake := sockettest.Try(t, front.url("producer", "t?batchingEnabled=true"), http.Header{"Origin": {front.URL}})
	require.NotNil(t, socket, handshake.Body)
	require.Len(t, handshake.Header.Values("Warning"), 1)

	front.Restart()
	for _, socket := range all {
		require.Error(t, socket.Ended())
	}
	all = []*sockettest.Socket{front.dial("consumer", "t/s"), front.dial("producer", "t")}
	owner.Shutdown()
	for _, socket := range all {
		socket.Closed(websocket.StatusServiceRestart)
	}
	require.Equal(t, []string{"a"}, front.dial("consumer", "t/s").Take(1))
}

func TestOnlyAnotherSitesPageIsRefusedForItsOrigin(t *testing.T) {
	r := start(t)
	r.Expect(http.StatusMethodNotAllowed, http.MethodGet, "/ws/v2/producer/persistent/public/default/t", nil)
	for _, origin := range []string{"https://shop.example", "http://localhost.example", "null", "http://%", "http://[::1]:3000"} {
		_, handshake := sockettest.Try(t, r.url("producer", "t"), http.Header{"Origin": {origin}})
		require.Equal(t, http.StatusForbidden, handshake.Status, origin)
	}
	r.Expect(http.StatusNotFound, http.MethodGet, pulsubtest.Namespace+"/t/stats", nil)
	for _, origin := range []string{r.URL, strings.TrimPrefix(r.URL, "http://"), "http://localhost/"} {
		_, handshake := sockettest.Try(t, r.url("producer", "t"), http.Header{"Origin": {origin}})
		require.Equal(t, http.StatusSwitchingProtocols, handshake.Status, origin)
	}
}

func TestNoParameterIsIgnoredInSilence(t *testing.T) {
	r := start(t)
	for url, want := range map[string]string{
		r.url("producer", "t?compressionType=LZ4"):                 "compressionType has no effect",
		r.url("producer", "t?batchingMaxMessages=5"):               "batchingMaxMessages has no effect",
		r.url("producer", "t?token=secret"):                        "token has no effect",
		r.url("reader", "t?receiverQueueSize=5000"):                "lowered to the limit of 1000",
		r.url("consumer", "t/a?pullMode=True&receiverQueueSize=5"): "receiverQueueSize has no effect",
		r.url("consumer", "t/b?subscriptiontype=Shared"):           "unknown",
		r.url("consumer", "t/c?pullMode=false"):                    "^$",
	} {
		socket, handshake := sockettest.Try(t, url, nil)
		require.NotNil(t, socket, handshake.Body)
		require.Regexp(t, want, handshake.Header.Get("Warning"))
	}
	for _, query := range []string{"encryptionKeys=k", "messageRoutingMode=CustomPartition", "producerName=%ff", "maxPendingMessages=many"} {
		name, _, _ := strings.Cut(query, "=")
		require.Contains(t, r.refusal(http.StatusBadRequest, "producer", "new?"+query), name)
	}
	r.refusal(http.StatusBadRequest, "consumer", "new/s?pullMode=yes")
	r.Expect(http.StatusNotFound, http.MethodGet, pulsubtest.Namespace+"/new/stats", nil)
}
