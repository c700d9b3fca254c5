package handlers_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers"
)

func TestTopicsAndWorkersSpreadThoughOneReplicaGetsEveryRequest(t *testing.T) {
	t.Parallel()
	first := pulsubtest.Start(t, func(o *server.Options) { o.Sticky = false })
	first.Replica()
	asked := first.Replica()

	// A replica whose heartbeat is late on a busy machine is passed over, so this counts no exact shares.
	owners, hosts := map[string]int{}, map[string]int{}
	for i := 0; len(owners) < 3 || len(hosts) < 3; i++ {
		require.Less(t, i, 30, "topics are at %v, and workers at %v", owners, hosts)
		topic := asked.CreateTopic(fmt.Sprint("t", i), 2, "s")
		asked.Publish(topic, "m")
		owners[asked.Stats(topic).OwnerBroker]++

		path := fmt.Sprint("/pulsub/v1/workers/public/w", i)
		asked.Expect(204, "PUT", path, `{"kind":"publish","topic":"native"}`)
		var worker workers.Worker
		asked.JSON("GET", path, nil, &worker)
		require.Equal(t, workers.Running, worker.Status.State)
		hosts[worker.Status.Replica]++
	}
	require.NotContains(t, slices.Collect(maps.Keys(hosts)), "")
}

func TestARequestIsPassedOnWithoutAskingWhoTheOwnerIs(t *testing.T) {
	t.Parallel()
	owner, topic, _, _ := startWithBacklog(t, "a")
	other := owner.Replica()
	conn, err := pgx.Connect(t.Context(), owner.DatabaseURL)
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()

	pulsubtest.Eventually(t, "a request is answered while the leases cannot be read", func() bool {
		other.Expect(200, "GET", topic+"/stats", nil)
		tx, err := conn.Begin(t.Context())
		require.NoError(t, err)
		defer func() { require.NoError(t, tx.Rollback(t.Context())) }()
		_, err = tx.Exec(t.Context(), `LOCK pulsub.leases`)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		reply, err := other.Try(ctx, "GET", topic+"/stats", nil)
		return err == nil && reply.Status == 200
	})

	third := owner.Replica()
	other.Publish(topic, "b")
	owner.Expect(204, "PUT", topic+"/unload", nil)
	third.Publish(topic, "c")
	require.Equal(t, third.URL, "http://"+other.Stats(topic).OwnerBroker, "what it remembers is wrong now")
}

func TestAStoppingReplicaHandsOverAtOnceAndFailsNoPublish(t *testing.T) {
	t.Parallel()
	owner, topic, subscription, _ := startWithBacklog(t, "first")
	other := owner.Replica()

	// A create that hangs keeps the replica from stopping until the test lets it go.
	hanging, release := make(chan struct{}), make(chan struct{})
	hang := sync.OnceFunc(func() { close(hanging) })
	owner.PubSub.Faults().Intercept("CreateTopic", func(ctx context.Context, _ any) error {
		hang()
		select {
		case <-release:
		case <-ctx.Done():
		}
		return nil
	})
	slow := owner.Go("PUT", pulsubtest.Namespace+"/slow", nil)
	<-hanging

	var published atomic.Int64
	var background sync.WaitGroup
	publishing, stop := context.WithCancel(t.Context())
	for range 4 {
		background.Go(func() {
			for publishing.Err() == nil {
				reply, err := other.Try(t.Context(), http.MethodPost, topic+"/messages", `{"messages":[{"payload":"m"}]}`)
				if !assert.NoError(t, err) || !assert.Contains(t, reply.Body, `"errorCode":0`) {
					return
				}
				published.Add(1)
			}
		})
	}
	pulsubtest.Eventually(t, "publishing has begun", func() bool { return published.Load() > 20 })
	background.Go(owner.Shutdown)
	pulsubtest.Eventually(t, "the topic has moved", func() bool { return "http://"+other.Stats(topic).OwnerBroker == other.URL })
	stop()
	close(release)
	require.Equal(t, 204, slow().Status, "the slow request was still being served")
	background.Wait()

	other.Consume(subscription, 1+int(published.Load()))
	requireDrained(t, other, topic, "s")
}
