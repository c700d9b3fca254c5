// Package proctest runs the pulsub binary as a user would: built from the
// source tree, in a process of its own, and stopped by signals.
package proctest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	mainPackage = "github.com/pulsub/pulsub/cmd/pulsub"
	// noDebugInfo shortens the link. Stack traces do not need it.
	noDebugInfo = "-ldflags=-s -w"
)

var (
	buildDir  string // set by Main
	buildOnce = sync.OnceValues(build)
)

// Main runs the tests with run, then removes the binary. A package that uses
// proctest needs it:
//
//	func TestMain(m *testing.M) { os.Exit(proctest.Main(m, pgtest.Main)) }
//
// With nothing else to set up, run is (*testing.M).Run.
func Main(m *testing.M, run func(*testing.M) int) int {
	var err error
	if buildDir, err = os.MkdirTemp("", "proctest-"); err != nil {
		fmt.Fprintln(os.Stderr, "proctest:", err)
		return 1
	}
	code := run(m)
	if err := os.RemoveAll(buildDir); err != nil {
		fmt.Fprintln(os.Stderr, "proctest:", err)
		return max(code, 1)
	}
	return code
}

// Binary returns the path of pulsub, which the first call builds.
func Binary(t testing.TB) string {
	t.Helper()
	require.NotEmpty(t, buildDir, "proctest needs a TestMain that calls proctest.Main")
	path, err := buildOnce()
	require.NoError(t, err)
	return path
}

func build() (string, error) {
	path := filepath.Join(buildDir, "pulsub")
	if _, err := goCommand("build", "-race="+strconv.FormatBool(DetectsRaces()), noDebugInfo, "-o", path, mainPackage); err != nil {
		return "", err
	}
	return path, touchSources()
}

// touchSources lists the binary's source folders. go test caches a result until
// something that the test process opened changes, and does not see what the
// build opened: without this, a change to the server would not rerun its tests.
func touchSources() error {
	dirs, err := goCommand("list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", mainPackage)
	if err != nil {
		return err
	}
	for dir := range strings.Lines(dirs) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			return err
		}
	}
	return nil
}

func goCommand(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(context.Background(), "go", args...) //nolint:gosec // The arguments are this file's own.
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return string(output), nil
}
