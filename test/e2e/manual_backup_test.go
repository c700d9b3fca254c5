//go:build manual

package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/cli"
	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// backupShell gives a function that runs the example of the backup page which has a text in it.
func backupShell(t *testing.T, variables ...string) func(containing string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Symlink(proctest.Binary(t), filepath.Join(dir, "pulsub")))
	return func(containing string) string {
		t.Helper()
		shell := exec.CommandContext(t.Context(), "bash", "-eu", "-c", shellBlock(t, "docs/operate/backup.md", containing))
		shell.Dir, shell.Env = dir, proctest.Environ(append(variables, "PATH="+dir+":"+os.Getenv("PATH"))...)
		output, err := shell.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
}

func TestManualARestoreLosesNoMessage(t *testing.T) {
	t.Parallel()
	google, database := proctest.StartLocal(t), pgtest.URL(t)
	server := proctest.Start(t, "--database-url", database, "--pubsub-endpoint", google.PubSubEndpoint)
	manual := backupShell(t, "PULSUB_DATABASE_URL="+database, "PULSUB_URL="+server.URL)
	c := pulsubtest.NewClient(t, server.URL)
	atGoogle := func() []string {
		t.Helper()
		return queryColumn(t, google.DatabaseURL, `SELECT name FROM pulsub_local.topics WHERE name IS NOT NULL UNION ALL SELECT name FROM pulsub_local.subscriptions`)
	}
	orders, doomed := c.CreateTopic("orders", 2, "early", "late"), c.CreateTopic("doomed", 0)
	published := map[string]string{}
	publish := func(prefix string) {
		t.Helper()
		for _, partition := range []string{"-partition-0", "-partition-1"} {
			payloads := pulsubtest.Numbered(prefix+partition, 20)
			for i, id := range c.Publish(orders+partition, payloads...) {
				require.NotContains(t, published, id, "an id was used twice")
				published[id] = payloads[i]
			}
		}
	}
	publish("1 before")
	manual("pg_dump")
	publish("2 since")
	server.Restart()
	publish("3 since")
	c.Consume(orders+"/subscription/early", 120)
	c.Expect(204, "POST", orders+"/partitions", 3)
	c.Publish(c.CreateTopic("young", 0, "s"), "kept at Google")
	c.Expect(204, "DELETE", doomed, nil)
	resources := atGoogle()

	require.NoError(t, server.Terminate())
	manual("pg_restore")
	require.NoError(t, server.Launch())
	c.Expect(409, "PUT", pulsubtest.Namespace+"/young", nil)
	publish("4 after")

	require.Contains(t, recoverExits(t, cli.ExitFailure, server.URL), "\n  persistent://public/default/doomed\n")
	c.Expect(204, "DELETE", doomed, nil)
	output := manual("pulsub recover")
	require.Regexp(t, `(?s)found restored.*Topics: 2, failed: 0.*by itself: messages: 81, topics: 1, partitions: 2, subscriptions in partitions: 3\.`, output)
	require.Contains(t, output, "\n  persistent://public/default/young\n")
	require.Contains(t, server.Logs(), "are paused until")
	require.Contains(t, server.Logs(), "recovering what it lacks from Google")
	require.Subset(t, atGoogle(), resources)
	require.Equal(t, 3, c.Partitions(orders))
	c.Consume(pulsubtest.Namespace+"/young/subscription/s", 1)

	var first []pulsubtest.Message
	for _, subscription := range []string{"early", "late"} {
		messages, got := c.Consume(orders+"/subscription/"+subscription, 160), map[string]string{}
		for _, message := range messages {
			got[message.MessageID] = message.Payload
		}
		require.Equal(t, published, got)
		first = slices.DeleteFunc(messages, func(m pulsubtest.Message) bool { return pulsubtest.ParseID(t, m.MessageID).Partition != 0 })
		require.IsIncreasing(t, pulsubtest.Payloads(first))
	}
	require.Equal(t, first[30].Payload, c.Fetch(orders, first[30].MessageID))

	for code, invocations := range map[int][][]string{
		0:                {{"orders", "--since", "1h"}, {"--namespace", "public/default"}},
		cli.ExitUsage:    {{"--since", "yesterday"}, {"a", "b"}, {"orders", "--namespace", "public/default"}},
		cli.ExitNotFound: {{"absent"}, {"--namespace", "no/such"}},
	} {
		for _, args := range invocations {
			if output := recoverExits(t, code, server.URL, args...); code == 0 {
				require.Contains(t, output, "Recovered 0 messages")
			}
		}
	}
}

func TestManualTheDataDirectoryIsRestored(t *testing.T) {
	t.Parallel()
	server := proctest.Start(t)
	manual, c := backupShell(t, "DATA="+server.DataDir), pulsubtest.NewClient(t, server.URL)
	whileStopped := func(example string) {
		c.CloseIdleConnections()
		require.NoError(t, server.Terminate())
		manual(example)
		require.NoError(t, server.Launch())
	}
	topic := c.CreateTopic("orders", 0, "s")
	c.Publish(topic, "before")
	whileStopped("-czf")
	since := c.Publish(topic, "since")
	whileStopped("-xzpf")

	require.NotEqual(t, since, c.Publish(topic, "after"))
	require.Equal(t, []string{"before", "after"}, pulsubtest.Payloads(c.Consume(topic+"/subscription/s", 2)))
}
