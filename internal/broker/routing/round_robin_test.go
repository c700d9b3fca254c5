package routing

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// runs gives the lengths of the runs that share a turn in the second of two seconds at a steady rate.
func runs(perSecond, size int, storing bool) []int {
	var each RoundRobin
	counts := map[uint64]int{}
	for i := range 2 * perSecond {
		at := time.Unix(1000, 0).Add(time.Duration(i) * time.Second / time.Duration(perSecond))
		if turn := each.Share(at, size, func(uint64) bool { return storing }); i >= perSecond {
			counts[turn]++
		}
	}
	var lengths []int
	for _, count := range counts {
		lengths = append(lengths, count)
	}
	return lengths
}

func TestLoneMessagesShareATurnOnlyInACrowd(t *testing.T) {
	for name, c := range map[string]struct {
		perSecond, size int
		storing         bool
		longest         int
	}{
		"few":                   {499, 100, true, 1},
		"many":                  {500, 100, true, longestRun},
		"one after another":     {50_000, 100, false, 1},
		"large":                 {50_000, 20 << 10, true, 3},
		"larger than any share": {2000, 1 << 20, true, 1},
	} {
		require.Equal(t, c.longest, slices.Max(runs(c.perSecond, c.size, c.storing)), name)
	}
}

func TestABurstAfterAPauseGoesRoundRobin(t *testing.T) {
	var each RoundRobin
	storing := func(uint64) bool { return true }
	for _, second := range []int64{1000, 1002} {
		for range 10_000 {
			want := each.next
			require.Equal(t, want, each.Share(time.Unix(second, 0), 1, storing))
		}
	}
}
