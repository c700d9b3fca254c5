//go:build faults

package e2e_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// TestFaultsFailover logs each time and asserts none: what a busy machine adds is not pulsub's.
func TestFaultsFailover(t *testing.T) {
	t.Parallel()
	replicas := startTwoReplicas(t)
	topic := pulsubtest.NewClient(t, replicas[0].URL).CreateTopic("orders", 4, "s")
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGSTOP} {
		failing, other := ownerFirst(t, replicas, topic)
		c := pulsubtest.NewClient(t, other.URL)
		c.Publish(topic, "before")
		drain := func() {
			c.Consume(topic+"/subscription/s", int(c.Stats(topic).Subscriptions["s"].MsgBacklog))
		}
		drain()

		began := time.Now()
		failing.Signal(signal)
		pulsubtest.Eventually(t, "the other replica takes messages", func() bool {
			lookup := c.Do(http.MethodGet, "/lookup/v2/topic/persistent/public/default/orders-partition-0", nil)
			reply := c.Do(http.MethodPost, topic+"/messages", `{"messages":[{"payload":"after"}]}`)
			return reply.Status == http.StatusOK && strings.Contains(lookup.Body, other.URL)
		})
		published := time.Since(began)
		// Streams that the old owner has left open must not take the messages, now or later.
		for range 10 {
			c.Publish(topic, "a", "b", "c", "d")
			drain()
		}
		t.Logf("signal %q: a publish worked after %s, and ten rounds of consuming after %s",
			signal, published.Round(time.Millisecond), time.Since(began).Round(time.Millisecond))

		_ = failing.Terminate() // The killed one has no clean exit.
		failing.Restart()
	}
}

func TestFaultsAJoiningReplicaGetsItsShareAndNoPublishFails(t *testing.T) {
	t.Parallel()
	const topics, workers = 6, 4
	local := proctest.StartLocal(t)
	start := func() *proctest.Process {
		return proctest.Start(t, "--database-url", local.DatabaseURL, "--pubsub-endpoint", local.PubSubEndpoint)
	}
	first := start()
	c := pulsubtest.NewClient(t, first.URL)
	defer c.CloseIdleConnections()
	publishing, stop := context.WithCancel(t.Context())
	var publishers sync.WaitGroup
	defer publishers.Wait()
	defer stop()
	publishTo := func(path, success string) {
		publishers.Go(func() {
			for ; publishing.Err() == nil; time.Sleep(4 * workloadPause) {
				reply, err := c.Try(t.Context(), http.MethodPost, path+"/messages", `{"messages":[{"payload":"m"}]}`)
				if !assert.NoError(t, err) || !assert.Contains(t, reply.Body, success) {
					return
				}
			}
		})
	}
	for i := range topics {
		publishTo(c.CreateTopic(fmt.Sprint("t", i), 2), `"errorCode":0`)
	}
	for i := range workers {
		c.Expect(http.StatusNoContent, http.MethodPut, fmt.Sprint(hostedWorkers, "w", i), `{"kind":"publish","topic":"persistent://public/default/t0"}`)
		publishTo(fmt.Sprint(hostedWorkers, "w", i), "msg.MessageID")
	}

	joined := start()
	places, moves := map[string]string{}, 0
	look := func() (atJoined int) {
		now := map[string]string{}
		for i := range topics {
			now[fmt.Sprint("t", i)] = "http://" + c.Stats(fmt.Sprint(pulsubtest.Namespace, "/t", i)).OwnerBroker
		}
		for i := range workers {
			now[fmt.Sprint("w", i)] = workerStatus(t, first.URL, fmt.Sprint("w", i)).Replica
		}
		for name, place := range now {
			if before := places[name]; before != "" && place != "" && place != before {
				moves++
			}
			places[name] = cmp.Or(place, places[name])
		}
		time.Sleep(100 * time.Millisecond)
		return len(slices.DeleteFunc(slices.Collect(maps.Values(places)), func(url string) bool { return url != joined.URL }))
	}
	const share = (topics + workers) / 2
	for want := 1; want <= share; want++ {
		pulsubtest.Eventually(t, "one more has moved", func() bool { return look() >= want })
	}
	// By then the last to move could move again.
	for quiet := time.Now().Add(replica.DefaultTiming.Stay + replica.DefaultTiming.BalanceEvery()); time.Now().Before(quiet); {
		look()
	}
	require.Equal(t, share, look())
	require.Equal(t, share, moves, "something moved twice")
}
