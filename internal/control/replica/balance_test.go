package replica_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/control/replica"
)

func sum(weights []int) (total int) {
	for _, weight := range weights {
		total += weight
	}
	return total
}

func TestMovesAreFewAndEndInBalance(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		replicas := make([][]int, 2+random.IntN(4))
		topics, heaviest := random.IntN(200), 1+random.IntN(32)
		for range topics {
			at := random.IntN(1 + int(seed)%len(replicas))
			replicas[at] = append(replicas[at], 1+random.IntN(heaviest))
		}
		loads := make([]int, len(replicas))
		for i := range replicas {
			loads[i] = sum(replicas[i])
		}

		for moved, total := true, 0; moved; {
			moved = false
			for i, weights := range replicas {
				moves := replica.Moves(loads[i], slices.Delete(slices.Clone(loads), i, i+1), weights)
				require.LessOrEqual(t, len(moves), 1+len(weights)/20, "seed %d", seed)
				for _, move := range moves {
					to := slices.Index(loads, slices.Min(loads))
					require.NotEqual(t, i, to, "seed %d", seed)
					replicas[to], loads[to], loads[i] = append(replicas[to], weights[move]), loads[to]+weights[move], loads[i]-weights[move]
					weights[move], moved, total = 0, true, total+1
				}
				replicas[i] = slices.DeleteFunc(weights, func(weight int) bool { return weight == 0 })
			}
			require.LessOrEqual(t, total, topics, "seed %d: topics go back and forth", seed)
		}
		require.LessOrEqual(t, slices.Max(loads)-slices.Min(loads), max(heaviest, slices.Max(loads)/10), "seed %d", seed)
	}
}
