package handlers_test

import (
	"testing"

	"github.com/pulsub/pulsub/internal/pulsubtest"
	"github.com/pulsub/pulsub/internal/scenario"
)

func TestRecordedScenarios(t *testing.T) {
	t.Parallel()
	const recorded = "../testdata/conformance/"
	scenario.Run(t, pulsubtest.Start(t).URL, scenario.Options{Cluster: "standalone"},
		recorded+"topics", recorded+"publish", recorded+"admin")
}
