package proctest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Patch replaces Old, which must occur exactly once, in a file named from the module's root.
type Patch struct{ File, Old, New string }

// PatchedBinary builds pulsub with a patch, and leaves the source tree as it is.
func PatchedBinary(t testing.TB, patch Patch) string {
	t.Helper()
	root, err := goCommand("list", "-m", "-f", "{{.Dir}}")
	require.NoError(t, err)
	original := filepath.Join(strings.TrimSpace(root), patch.File)
	source, err := os.ReadFile(original)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(source), patch.Old), "the patch no longer applies: %s must have %q once", patch.File, patch.Old)

	dir := t.TempDir()
	patched, overlay, binary := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "pulsub")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: patched}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(patched, []byte(strings.Replace(string(source), patch.Old, patch.New, 1)), 0o600))
	require.NoError(t, os.WriteFile(overlay, replacements, 0o600))
	_, err = goCommand("build", noDebugInfo, "-overlay", overlay, "-o", binary, mainPackage)
	require.NoError(t, err)
	return binary
}
