//go:build faults

package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// switchTrap stops the transaction that ends a move, so that a kill lands exactly there.
type switchTrap struct {
	t    *testing.T
	conn *pgx.Conn
}

func newSwitchTrap(t *testing.T, databaseURL string) switchTrap {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), databaseURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	trap := switchTrap{t, conn}
	trap.exec(`
		CREATE FUNCTION pulsub.trap() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN PERFORM pg_advisory_xact_lock(TG_ARGV[0]::int, 0); RETURN NULL; END $$;
		CREATE TRIGGER before_commit AFTER UPDATE ON pulsub.moves FOR EACH ROW WHEN (NEW.state = 'done') EXECUTE FUNCTION pulsub.trap(1);
		CREATE CONSTRAINT TRIGGER in_commit AFTER UPDATE ON pulsub.moves INITIALLY DEFERRED
			FOR EACH ROW WHEN (NEW.state = 'done') EXECUTE FUNCTION pulsub.trap(2);
		SELECT pg_advisory_lock(1, 0), pg_advisory_lock(2, 0)`)
	return trap
}

func (s switchTrap) exec(sql string) {
	s.t.Helper()
	_, err := s.conn.Exec(s.t.Context(), sql)
	require.NoError(s.t, err)
}

func (s switchTrap) await(what, query string) {
	s.t.Helper()
	pulsubtest.Eventually(s.t, what, func() (found bool) {
		require.NoError(s.t, s.conn.QueryRow(s.t.Context(), "SELECT EXISTS ("+query+")").Scan(&found))
		return found
	})
}

func (s switchTrap) awaitCaught(number int) {
	s.t.Helper()
	s.await("the switch is caught", fmt.Sprint("SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND NOT granted AND classid = ", number))
}

func TestFaultsAMoveSurvivesKillsInTheCopyAndAtTheSwitch(t *testing.T) {
	t.Parallel()
	local := proctest.StartLocal(t)
	p := proctest.Start(t, "--database-url", local.DatabaseURL, "--pubsub-endpoint", local.PubSubEndpoint)
	c := pulsubtest.NewClient(t, p.URL)
	c.UseLite()
	load := startWorkload(t, p.URL)
	// Pub/Sub takes 3 MB of a partition's 8 at once, and the rest in five seconds.
	for round := range 32 {
		payloads := pulsubtest.Numbered(fmt.Sprintf("bulk %02d%s", round, strings.Repeat("x", 10_000)), 100)
		ids := c.Publish(load.topic, payloads...)
		load.mu.Lock()
		for i, id := range ids {
			load.acknowledged[id] = payloads[i]
		}
		load.mu.Unlock()
	}
	load.awaitProgress(100)
	trap := newSwitchTrap(t, local.DatabaseURL)
	id := c.BeginMove("orders").ID

	pulsubtest.Eventually(t, "the copy is under way", func() bool { return c.Move(id).CopiedMessages > 0 })
	p.Kill()
	trap.await("the kill fell in the copy", "SELECT FROM pulsub.moves WHERE state = 'copying' AND (progress->>'remainingBytes')::int > 1e6")
	p.Restart()
	load.awaitProgress(100)

	trap.awaitCaught(1)
	p.Kill()
	trap.exec("SELECT pg_advisory_unlock(1, 0)")
	p.Restart()

	// This commit lands after its replica has died, while the next one waits for the lease with Lite in its catalog.
	trap.awaitCaught(2)
	p.Kill()
	p.Restart()
	trap.await("the new replica waits for the lease", "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%INSERT INTO leases%'")
	trap.exec("SELECT pg_advisory_unlock(2, 0)")

	c.AwaitMove(id)
	load.awaitProgress(200)
	// Without force, this also shows that nothing was published to Lite after the switch.
	c.Expect(http.StatusNoContent, http.MethodDelete, fmt.Sprint("/pulsub/v1/moves/", id, "/source"), nil)
	load.verify(p.URL)

	p.Kill()
	p.Restart()
	fetched := 0
	for id, payload := range load.acknowledged {
		if fetched++; fetched > 12 {
			break
		}
		require.Equal(t, payload, c.Fetch(load.topic, id), id)
	}
}
