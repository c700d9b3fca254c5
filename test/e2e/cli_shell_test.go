package e2e_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// userShell runs command lines in an empty folder, with pulsub on the path and pointed at a server and its Pub/Sub.
// $T is a Pulsar topic with the subscription sub.
type userShell struct {
	*pulsubtest.Server
	t   *testing.T
	dir string
	// topic is the admin path of $T.
	topic string
}

func newUserShell(t *testing.T) userShell {
	t.Helper()
	t.Parallel()
	server := pulsubtest.Start(t)
	return userShell{Server: server, t: t, dir: t.TempDir(), topic: server.CreateTopic("orders", 0, "sub")}
}

func (s userShell) command(script string) *exec.Cmd {
	path := filepath.Dir(proctest.Binary(s.t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	ctx, cancel := context.WithTimeout(s.t.Context(), 4*pulsubtest.Patience)
	s.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	command.Dir, command.WaitDelay = s.dir, pulsubtest.Patience
	command.Env = proctest.Environ("PATH="+path, "PULSUB_URL="+s.URL, "PUBSUB_EMULATOR_HOST="+s.PubSub.Addr(), "T=persistent://public/default/orders")
	return command
}

func (s userShell) exits(code int, script string) (stdout, stderr string) {
	s.t.Helper()
	var out, errOut strings.Builder
	command := s.command(script)
	command.Stdout, command.Stderr = &out, &errOut
	err := command.Run()
	require.NotNil(s.t, command.ProcessState, err)
	require.Equal(s.t, code, command.ProcessState.ExitCode(), "%s\n%s", script, &errOut)
	return out.String(), errOut.String()
}

// run expects success in silence.
func (s userShell) run(script string) (stdout string) {
	s.t.Helper()
	stdout, stderr := s.exits(0, script)
	require.Empty(s.t, stderr, script)
	return stdout
}

func (s userShell) fails(code int, script, reason string) {
	s.t.Helper()
	_, stderr := s.exits(code, script)
	require.Contains(s.t, stderr, reason, script)
}

func (s userShell) write(name, content string) {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

func (s userShell) read(name string) string {
	s.t.Helper()
	content, err := os.ReadFile(filepath.Join(s.dir, name))
	require.NoError(s.t, err)
	return string(content)
}

func (s userShell) awaitBacklog(count int) {
	s.t.Helper()
	pulsubtest.Eventually(s.t, "the backlog is as expected", func() bool {
		return int(s.Stats(s.topic).Subscriptions["sub"].MsgBacklog) == count
	})
}

func asLines(payloads []string) string { return strings.Join(payloads, "\n") + "\n" }
