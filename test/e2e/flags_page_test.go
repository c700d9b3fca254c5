package e2e_test

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/proctest"
)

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
