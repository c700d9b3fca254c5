//go:build faults

package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestFaultsWorkersAreKilledRepeatedly(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			p := proctest.Start(t, "--local-faults", fmt.Sprintf("seed=%d,short-pulls=0.3,duplicates=0.002,lost-replies=0.02", seed))
			chain := startWorkerChain(t, p.URL)
			for range 4 {
				chain.awaitProgress(1 + random.IntN(300))
				p.Kill()
				p.Restart()
			}
			chain.awaitProgress(50)
			chain.verify()
		})
	}
}

func TestFaultsWorkersMoveFromAKilledOrPausedReplica(t *testing.T) {
	t.Parallel()
	replicas := startTwoReplicas(t)
	chain := startWorkerChain(t, replicas[0].URL, replicas[1].URL)
	chain.awaitProgress(200)
	replicas[0].Kill()
	chain.awaitProgress(1000) // More than can have been on their way.
	require.Equal(t, replicas[1].URL, workerStatus(t, replicas[1].URL, "in").Replica)

	replicas[0].Restart()
	replicas[1].Signal(syscall.SIGSTOP)
	chain.awaitProgress(1000)
	replicas[1].Signal(syscall.SIGCONT)
	chain.awaitProgress(200)
	chain.verify()
	pulsubtest.Eventually(t, "both name one replica for the worker", func() bool {
		at := workerStatus(t, replicas[0].URL, "in").Replica
		return at != "" && at == workerStatus(t, replicas[1].URL, "in").Replica
	})
}
