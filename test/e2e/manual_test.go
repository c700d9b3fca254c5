package e2e_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/proctest"
)

// shellBlock finds the one shell example of a page that has a text in it.
func shellBlock(t *testing.T, page, containing string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + page)
	require.NoError(t, err)
	var found []string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		if strings.Contains(block[1], containing) {
			found = append(found, block[1])
		}
	}
	require.Len(t, found, 1)
	return found[0]
}

func TestTheReadmeSessionRuns(t *testing.T) {
	t.Parallel()
	server := proctest.Start(t)
	session := strings.ReplaceAll(shellBlock(t, "README.md", "curl"), "http://127.0.0.1:8080", server.URL)

	output, err := exec.CommandContext(t.Context(), "bash", "-eu", "-c", session).CombinedOutput()

	require.NoError(t, err, "%s", output)
	require.NotContains(t, string(output), `"reason"`)
	require.Regexp(t, `(?s)"payload":"first".*"payload":"second".*"msgInCounter":2,.*"msgOutCounter":2,.*"msgBacklog":0,.*"partitions":8,`, string(output))
}

func TestTheConfigurationPageListsEveryFlag(t *testing.T) {
	t.Parallel()
	help, err := exec.CommandContext(t.Context(), proctest.Binary(t), "serve", "--help").Output()
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/reference/configuration.md")
	require.NoError(t, err)

	names := func(pattern string, text []byte) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
			found = append(found, string(match[1]))
		}
		return found
	}
	flags := names(`(?m)^ {6}(--[a-z0-9-]+)`, help)
	require.NotEmpty(t, flags)
	require.ElementsMatch(t, flags, names("(?m)^\\| `(--[a-z0-9-]+)` \\|", page))
}
