package replica

import "slices"

// A round moves at most one in moveShare, and a difference of one in toleratedShare is left alone.
const (
	moveShare      = 20
	toleratedShare = 10
)

// Moves picks what a replica should give up in one round, as indexes of weights, which are in order of preference.
// others are the loads of the replicas that can take it. Each move narrows the gap that it crosses, so moves come to an end.
func Moves(own int, others, weights []int) (moves []int) {
	others = slices.Clone(others)
	total := own
	for _, load := range others {
		total += load
	}
	for i, weight := range weights {
		if own*(len(others)+1) <= total || len(moves) > len(weights)/moveShare {
			break
		}
		least := slices.Index(others, slices.Min(others))
		if own-others[least] > max(weight, own/toleratedShare) {
			moves, own, others[least] = append(moves, i), own-weight, others[least]+weight
		}
	}
	return moves
}
