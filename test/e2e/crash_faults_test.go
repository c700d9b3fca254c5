//go:build faults

package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestFaultsRepeatedKills(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			p := proctest.Start(t, "--local-faults", fmt.Sprintf("seed=%d,short-pulls=0.3,duplicates=0.002,lost-replies=0.02", seed))
			load := startWorkload(t, p.URL)
			for range 4 {
				load.awaitProgress(1 + random.IntN(300))
				p.Kill()
				p.Restart()
			}
			load.awaitProgress(50)
			load.verify(p.URL)
		})
	}
}

// startTwoReplicas starts both at once on a new database, so that they race to migrate and seed it.
func startTwoReplicas(t *testing.T) (replicas [2]*proctest.Process) {
	t.Helper()
	local := proctest.StartLocal(t)
	var starting sync.WaitGroup
	for i := range replicas {
		starting.Go(func() {
			replicas[i] = proctest.Start(t, "--database-url", local.DatabaseURL, "--pubsub-endpoint", local.PubSubEndpoint)
		})
	}
	starting.Wait()
	require.NotContains(t, replicas, (*proctest.Process)(nil))
	return replicas
}

func ownerFirst(t *testing.T, replicas [2]*proctest.Process, topic string) (owner, other *proctest.Process) {
	t.Helper()
	if "http://"+pulsubtest.NewClient(t, replicas[0].URL).Stats(topic).OwnerBroker == replicas[0].URL {
		return replicas[0], replicas[1]
	}
	return replicas[1], replicas[0]
}

func TestFaultsAKilledOwnerIsReplaced(t *testing.T) {
	t.Parallel()
	replicas := startTwoReplicas(t)
	load := startWorkload(t, replicas[0].URL, replicas[1].URL)
	for range 2 {
		load.awaitProgress(200)
		owner, _ := ownerFirst(t, replicas, load.topic)
		owner.Kill()
		load.awaitProgress(200)
		owner.Restart()
	}
	load.verify(replicas[0].URL)
}

func TestFaultsAPausedOwnerWakesUpFenced(t *testing.T) {
	t.Parallel()
	replicas := startTwoReplicas(t)
	load := startWorkload(t, replicas[0].URL, replicas[1].URL)
	load.awaitProgress(200)
	owner, other := ownerFirst(t, replicas, load.topic)

	owner.Signal(syscall.SIGSTOP)
	t.Cleanup(func() { owner.Signal(syscall.SIGCONT) })
	// This much needs a new owner, and so a pause that has outlasted the lease.
	load.awaitProgress(200)
	require.Equal(t, other.URL, "http://"+pulsubtest.NewClient(t, other.URL).Stats(load.topic).OwnerBroker)
	owner.Signal(syscall.SIGCONT)

	woken := pulsubtest.NewClient(t, owner.URL)
	pulsubtest.Eventually(t, "it is ready again", func() bool { return woken.Do("GET", "/admin/v2/brokers/ready", nil).Status == 200 })
	load.awaitProgress(200)
	load.verify(owner.URL)
}

func TestFaultsTheEmbeddedPostgresIsKilled(t *testing.T) {
	t.Parallel()
	p := proctest.Start(t)
	load := startWorkload(t, p.URL)
	load.awaitProgress(200)

	postmaster := func() int {
		lock, _ := os.ReadFile(filepath.Join(p.DataDir, "postgres", "postmaster.pid")) // It is missing during a restart.
		line, _, _ := strings.Cut(string(lock), "\n")
		pid, _ := strconv.Atoi(line)
		return pid
	}
	killed := postmaster()
	require.Positive(t, killed)
	require.NoError(t, syscall.Kill(killed, syscall.SIGKILL))
	pulsubtest.Eventually(t, "another Postgres runs", func() bool { pid := postmaster(); return pid > 0 && pid != killed })

	load.awaitProgress(200)
	load.verify(p.URL)
}

func TestFaultsSIGTERMWhilePubSubHangs(t *testing.T) {
	t.Parallel()
	local := proctest.StartLocal(t)
	link := pulsubtest.NewLink(t, "tcp", local.PubSubEndpoint)
	p := proctest.Start(t, "--database-url", local.DatabaseURL, "--pubsub-endpoint", link.Addr, "--shutdown-grace", "8s")
	load := startWorkload(t, p.URL)
	load.awaitProgress(200)

	link.Freeze()
	c := pulsubtest.NewClient(t, p.URL)
	c.Go("PUT", pulsubtest.Namespace+"/unfinished/partitions", 2)
	pulsubtest.Eventually(t, "a publish hangs", func() bool { return c.Internals(load.topic+"-partition-0").PendingAddEntriesCount > 0 })
	require.NoError(t, p.Terminate(), "pulsub exits with an error if its grace period runs out")

	link.Restore()
	p.Restart()
	c.CreateTopic("unfinished", 3)
	load.awaitProgress(50)
	load.verify(p.URL)
}
