package dispatch

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWindowsStayWithinTheReplicasReadAhead(t *testing.T) {
	const budget, streams = 512 << 20, 1000
	shared := NewReadAhead(budget)
	windows, sum := make([]int, streams), 0
	for i := range windows {
		windows[i] = shared.take(maxWindowBytes)
		sum += windows[i]
	}
	require.Equal(t, maxWindowBytes, windows[0])
	require.Equal(t, minWindowBytes, windows[streams-1])
	require.LessOrEqual(t, sum, budget+streams*minWindowBytes)
	for _, window := range windows {
		shared.giveBack(window)
	}
	require.Equal(t, budget, shared.free)
}
