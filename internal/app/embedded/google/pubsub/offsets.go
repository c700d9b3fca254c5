package pubsub

import (
	"slices"
	"sort"
)

// span is the offsets from start up to, and not including, end.
type span struct{ start, end int64 }

// offsetSet is sorted spans that neither overlap nor touch.
type offsetSet []span

func offsetSetOf(pairs []int64) offsetSet {
	var s offsetSet
	for i := 0; i+1 < len(pairs); i += 2 {
		s.add(pairs[i], pairs[i+1])
	}
	return s
}

// pairs is the stored form, which offsetSetOf reads.
func (s offsetSet) pairs() []int64 {
	pairs := make([]int64, 0, 2*len(s))
	for _, r := range s {
		pairs = append(pairs, r.start, r.end)
	}
	return pairs
}

func (s *offsetSet) add(start, end int64) {
	if start >= end {
		return
	}
	spans := *s
	first := sort.Search(len(spans), func(i int) bool { return spans[i].end >= start })
	last := first
	for ; last < len(spans) && spans[last].start <= end; last++ {
		start, end = min(start, spans[last].start), max(end, spans[last].end)
	}
	*s = slices.Replace(spans, first, last, span{start, end})
}

// below returns a copy that has only the offsets less than limit.
func (s offsetSet) below(limit int64) offsetSet {
	var kept offsetSet
	for _, r := range s {
		kept.add(r.start, min(r.end, limit))
	}
	return kept
}

// nextMissing returns the first offset at or after from that is not in the set.
func (s offsetSet) nextMissing(from int64) int64 {
	i := sort.Search(len(s), func(i int) bool { return s[i].end > from })
	if i < len(s) && s[i].start <= from {
		return s[i].end
	}
	return from
}

func (s offsetSet) floor() int64 { return s.nextMissing(0) }
