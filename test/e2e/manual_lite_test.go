//go:build manual

package e2e_test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/cli"
	"github.com/pulsub/pulsub/internal/testkit/proctest"
)

func TestManualTheLitePageRunsOnAServerWithoutFlags(t *testing.T) {
	t.Parallel()
	const turnDown = "31 January 2027"
	server := proctest.Start(t)
	require.NotContains(t, server.Logs(), turnDown)

	session := strings.ReplaceAll(shellBlock(t, "docs/operate/lite.md", "capacity?topic"), "localhost:8080", server.URL)
	output, err := exec.CommandContext(t.Context(), "bash", "-eu", "-c", session).CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), `"publishMiBPerSec":8,"subscribeMiBPerSec":8,"storageGiB":30,`)

	adopt := exec.CommandContext(t.Context(), proctest.Binary(t), strings.Fields(shellBlock(t, "docs/migrate/from-lite.md", "pulsub adopt"))[1:]...)
	adopt.Env = proctest.Environ("PULSUB_URL=" + server.URL)
	output, err = adopt.CombinedOutput()
	require.Error(t, err)
	require.Equal(t, cli.ExitNotFound, adopt.ProcessState.ExitCode())
	require.Contains(t, string(output), "projects/local/locations/us-central1-a/topics/orders does not exist")
	require.Equal(t, 1, strings.Count(server.Logs(), turnDown))
}

func TestManualTheLitePageAdoptsAndMoves(t *testing.T) {
	s := newUserShell(t)
	s.Expect(http.StatusNoContent, http.MethodDelete, s.topic, nil)
	theirs := s.MakeLiteTopic("orders", 2, "spark")
	adopt := shellBlock(t, "docs/migrate/from-lite.md", "pulsub adopt")
	require.Contains(t, s.run(adopt), "spark")
	s.run(strings.Replace(adopt, " --dry-run", "", 1))
	s.exits(0, "pulsub move $T --cluster standalone")
	require.Contains(t, s.run("pulsub move $T --delete-source"), "the adopted Lite topic orders stays")

	s.exits(0, strings.ReplaceAll(shellBlock(t, "docs/operate/lite.md", "capacity?topic"), "localhost:8080", s.URL))
	require.Len(t, s.PubSub.LiteTopicNames(), 2)
	moved, _ := s.exits(0, shellBlock(t, "docs/migrate/from-lite.md", "pulsub move"))
	require.Contains(t, moved, "persistent://shop/standalone-lite/eu/orders: done")
	require.NotContains(t, moved, "stays")
	require.Equal(t, []string{theirs}, s.PubSub.LiteTopicNames())
}
