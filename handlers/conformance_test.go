package handlers_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/scenario"
)

const recorded = "../testdata/conformance/"

func TestRecordedScenarios(t *testing.T) {
	t.Parallel()
	scenario.Run(t, pulsubtest.Start(t).URL, scenario.Options{Cluster: "standalone"},
		recorded+"topics", recorded+"publish", recorded+"admin")
}

func TestRecordedScenariosOnLite(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(recorded + "*/*.scenario")
	require.NoError(t, err)
	// Lite can retain without a time limit.
	files = slices.DeleteFunc(files, func(file string) bool { return filepath.Base(file) == "retention-limit.scenario" })
	scenario.Run(t, pulsubtest.Start(t).URL, scenario.Options{Cluster: "standalone-lite"}, files...)
}
