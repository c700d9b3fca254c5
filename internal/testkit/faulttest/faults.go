package faulttest

import (
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// The faults that a Round can ask for by name.
const (
	Kill         = "kill -9"
	SeverSession = "session cut"
	CutPostgres  = "Postgres cut"
)

// pastLease outlasts a replica's session, and the second in which the others notice.
const pastLease = 9500 * time.Millisecond

// fault breaks something for a while, and heals it.
type fault struct {
	name   string
	weight int
	// It lasts between least and most.
	least, most time.Duration
	inject      func(c *cluster, r *replica, lasts time.Duration) error
}

func database(r *replica) *pulsubtest.Link { return r.database }
func google(r *replica) *pulsubtest.Link   { return r.google }
func peers(r *replica) *pulsubtest.Link    { return r.peers }

var faults = []fault{
	{Kill, 200, 0, 400 * time.Millisecond, kill},
	{"SIGTERM", 80, 0, 200 * time.Millisecond, terminate},
	{"SIGSTOP", 90, 100 * time.Millisecond, time.Second, pause},
	{"SIGSTOP past the lease", 20, pastLease, pastLease + time.Second, pause},
	{SeverSession, 170, 0, 0, func(c *cluster, r *replica, _ time.Duration) error { return c.severSession(r) }},
	{CutPostgres, 110, 0, 500 * time.Millisecond, cut(database)},
	{"Google cut", 110, 0, 500 * time.Millisecond, cut(google)},
	{"replica cut", 90, 0, 500 * time.Millisecond, cut(peers)},
	{"Postgres stall", 35, 100 * time.Millisecond, time.Second, stall(database)},
	{"Postgres stall past the lease", 8, pastLease, pastLease + time.Second, stall(database)},
	{"Google stall", 35, 100 * time.Millisecond, time.Second, stall(google)},
	{"replica stall", 35, 100 * time.Millisecond, time.Second, stall(peers)},
	{"Postgres restart", 9, 0, 0, restartPostgres(syscall.SIGINT)},
	{"Postgres crash", 8, 0, 0, restartPostgres(syscall.SIGQUIT)},
}

func kill(_ *cluster, r *replica, lasts time.Duration) error {
	r.Kill()
	time.Sleep(lasts)
	return r.relaunch()
}

func terminate(_ *cluster, r *replica, lasts time.Duration) error {
	err := r.Terminate()
	time.Sleep(lasts)
	return errors.Join(err, r.relaunch())
}

func pause(_ *cluster, r *replica, lasts time.Duration) error {
	r.Signal(syscall.SIGSTOP)
	time.Sleep(lasts)
	r.Signal(syscall.SIGCONT)
	return nil
}

func cut(link func(*replica) *pulsubtest.Link) func(*cluster, *replica, time.Duration) error {
	return spoil(link, (*pulsubtest.Link).Cut)
}

// stall holds bytes back and then delivers them, so that requests land long after their callers gave up.
func stall(link func(*replica) *pulsubtest.Link) func(*cluster, *replica, time.Duration) error {
	return spoil(link, (*pulsubtest.Link).Freeze)
}

func spoil(link func(*replica) *pulsubtest.Link, how func(*pulsubtest.Link)) func(*cluster, *replica, time.Duration) error {
	return func(_ *cluster, r *replica, lasts time.Duration) error {
		how(link(r))
		time.Sleep(lasts)
		link(r).Restore()
		return nil
	}
}

func restartPostgres(signal syscall.Signal) func(*cluster, *replica, time.Duration) error {
	return func(c *cluster, _ *replica, _ time.Duration) error { return c.restartPostgres(signal) }
}

// plannedFault comes after a rest of its replica.
type plannedFault struct {
	*fault
	rest, lasts time.Duration
}

// longestRest leaves a replica healthy for about half of the time.
const longestRest = 1600 * time.Millisecond

// plan draws the faults of each replica, of the named kinds or else of all. Every kind comes at least once.
func plan(seed uint64, count int, names []string) (byReplica [replicaCount][]plannedFault) {
	random := newRandom(seed, 0)
	var drawn, urn []*fault
	for i := range faults {
		if f := &faults[i]; len(names) == 0 || slices.Contains(names, f.name) {
			drawn, urn = append(drawn, f), append(urn, slices.Repeat([]*fault{f}, f.weight)...)
		}
	}
	for len(drawn) < count {
		drawn = append(drawn, urn[random.IntN(len(urn))])
	}
	random.Shuffle(len(drawn), func(i, j int) { drawn[i], drawn[j] = drawn[j], drawn[i] })
	// Each goes to the replica that will be free first, so that all three finish together.
	var busyFor [replicaCount]time.Duration
	for _, f := range drawn {
		next := plannedFault{fault: f, rest: between(random, 0, longestRest), lasts: between(random, f.least, f.most)}
		index := slices.Index(busyFor[:], slices.Min(busyFor[:]))
		byReplica[index], busyFor[index] = append(byReplica[index], next), busyFor[index]+next.rest+next.lasts
	}
	return byReplica
}

func newRandom(seed, stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed, stream)) //nolint:gosec // Faults must be repeatable, not secret.
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)+1))
}
