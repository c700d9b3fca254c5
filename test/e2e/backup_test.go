package e2e_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/cli"
	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func recoverExits(t *testing.T, code int, url string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), proctest.Binary(t), append([]string{"recover", "--url", url}, args...)...)
	command.Env = proctest.Environ()
	output, _ := command.CombinedOutput()
	require.Equal(t, code, command.ProcessState.ExitCode(), "%v: %s", args, output)
	return string(output)
}

func TestRecoverFailsUntilWhatIsLostHasBeenAccepted(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	backup := srv.Backup()
	srv.CreateTopic(strings.Repeat("𝄞", 1024), 0)
	srv.Restore(backup)

	for _, args := range [][]string{{"--dry-run"}, nil} {
		require.Contains(t, recoverExits(t, cli.ExitFailure, srv.URL, args...), "Not taken back: 1.")
	}
	recoverExits(t, cli.ExitUsage, srv.URL, "--dry-run", "--accept-losses")
	require.Contains(t, recoverExits(t, 0, srv.URL, "--accept-losses"), "Accepted as lost: 1.")
	recoverExits(t, 0, srv.URL)
	srv.Expect(200, "GET", "/admin/v2/brokers/health", nil)
}

func TestRecoverNamesTheTopicsThatAreGoneOrWereSpared(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	srv.Expect(204, "POST", "/admin/v2/namespaces/public/default/messageTTL", 600)
	doomed := srv.CreateTopic("doomed", 0)
	backup := srv.Backup()
	srv.CreateTopic("young", 0)
	srv.Expect(204, "DELETE", doomed, nil)
	srv.Restore(backup)

	output := recoverExits(t, cli.ExitFailure, srv.URL, "--since", "1h")
	require.Contains(t, output, "persistent://public/default/doomed: Google does not have its topic")
	require.Contains(t, output, "set the right ones:\n  persistent://public/default/young\n")
}
