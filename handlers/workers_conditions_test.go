package handlers_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers"
)

func batching(count int) settings {
	return settings{"kind": "publish", "topic": "persistent://public/default/orders", "batchCount": count}
}

func etagAt(client pulsubtest.Client, path string) string {
	return client.Expect(http.StatusOK, http.MethodGet, path, nil).Header.Get("ETag")
}

func TestCommandsOnAWorkerHonourTheirConditions(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	srv.WithHeader("If-Match", "*").Expect(http.StatusPreconditionFailed, http.MethodPut, workerPath, batching(1))
	srv.WithHeader("If-Match", "*").Expect(http.StatusNotFound, http.MethodDelete, workerPath, nil)
	srv.WithHeader("If-None-Match", "*").Expect(http.StatusNoContent, http.MethodPut, workerPath, batching(1))
	tag := etagAt(srv.Client, workerPath)
	srv.Expect(http.StatusOK, http.MethodPost, workerPath+"/messages", oneMessage)

	for _, state := range []workers.State{workers.Running, workers.Stopped} {
		for _, c := range []struct {
			header, value string
			status        int
		}{
			{"If-Match", `"other"`, 412}, {"If-Match", "W/" + tag, 412}, {"If-Match", tag[1 : len(tag)-1], 400}, {"If-Match", "*, " + tag, 400},
			{"If-None-Match", "*", 412}, {"If-None-Match", `"a,b", ` + tag, 412}, {"If-None-Match", "W/" + tag, 412},
		} {
			client := srv.WithHeader(c.header, c.value)
			client.Expect(c.status, http.MethodPut, workerPath, batching(2))
			client.Expect(c.status, http.MethodPut, workerPath, batching(1))
			client.Expect(c.status, http.MethodDelete, workerPath, nil)
			client.Expect(c.status, http.MethodPost, workerPath+"/stop", nil)
			client.Expect(c.status, http.MethodPost, workerPath+"/start", nil)
		}
		var worker workers.Worker
		srv.JSON(http.MethodGet, workerPath, nil, &worker)
		require.Equal(t, state, worker.Status.State)
		require.Equal(t, tag, worker.Status.ETag, "neither counters nor the state change it")
		srv.WithHeader("If-Match", `"a,b" , `+tag).Expect(http.StatusNoContent, http.MethodPost, workerPath+"/stop", nil)
	}

	srv.WithHeader("If-None-Match", `"other"`).Expect(http.StatusNoContent, http.MethodPut, workerPath, batching(2))
	srv.WithHeader("If-Match", tag).Expect(http.StatusPreconditionFailed, http.MethodDelete, workerPath, nil)
	srv.WithHeader("If-Match", etagAt(srv.Client, workerPath)).Expect(http.StatusNoContent, http.MethodDelete, workerPath, nil)
	srv.WithHeader("If-Match", tag).Expect(http.StatusPreconditionFailed, http.MethodPut, workerPath, batching(1))
	srv.Expect(http.StatusNotFound, http.MethodGet, workerPath, nil)
}

func TestOneOfRivalPutsOfAWorkerWinsOnAnyReplica(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	replicas := []*pulsubtest.Server{srv, srv.Replica()}
	// Each rival puts a spec of its own, and the one that stays must be that of the only one who was told so.
	race := func(path, header, value string, firstCount int) {
		statuses := make([]int, 4)
		var rivals sync.WaitGroup
		for i := range statuses {
			rivals.Go(func() {
				statuses[i] = replicas[i%2].WithHeader(header, value).Do(http.MethodPut, path, batching(firstCount+i)).Status
			})
		}
		rivals.Wait()
		require.ElementsMatch(t, []int{204, 412, 412, 412}, statuses)
		var stored struct{ Spec struct{ BatchCount int } }
		srv.JSON(http.MethodGet, path, nil, &stored)
		require.Equal(t, http.StatusNoContent, statuses[stored.Spec.BatchCount-firstCount])
	}
	for round := range 4 {
		path := fmt.Sprint(workerPath, round)
		race(path, "If-None-Match", "*", 10)
		if round%2 == 1 {
			srv.Expect(http.StatusNoContent, http.MethodPost, path+"/stop", nil) // No replica has it then.
		}
		race(path, "If-Match", etagAt(replicas[1].Client, path), 20)
		// Of these, some are placed on the replica that was not asked.
		srv.WithHeader("If-None-Match", "*").Expect(http.StatusNoContent, http.MethodPut, path+"-alone", batching(1))
	}
}
