package proctest

import (
	"runtime/debug"
	"slices"
	"strings"
)

// DetectsRaces is true under go test -race, which builds pulsub with the detector too.
func DetectsRaces() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// firstRace returns the detector's first report, or nothing. The exit status
// would tell as well, but a killed process has none.
func firstRace(logs string) string {
	start := strings.Index(logs, "WARNING: DATA RACE\n")
	if start < 0 {
		return ""
	}
	report, _, _ := strings.Cut(logs[start:], "\n==================")
	return report
}
