// Package version tells which pulsub this is.
package version

import (
	"runtime/debug"
	"sync"
)

// PulsarAPI is the release of Pulsar whose admin API pulsub answers.
const PulsarAPI = "4.0.7"

// release is set by the linker in release builds.
var release string

// String is the release's version, else what Go recorded of the build.
func String() string { return built() }

var built = sync.OnceValue(func() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
})
