package direct

import (
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/store"
)

// maxCheckpoints covers a few times Google's lag at one checkpoint a minute, and minutes of lag elsewhere.
const maxCheckpoints = 1024

// checkpoint says that the log's end had been committed, and so had reached the backend, by a time.
type checkpoint struct {
	at  time.Time
	end store.Point
}

// gauge joins the backend's samples with the log. It does no I/O and reads no clock.
type gauge struct {
	// mark is a point below which nothing is unacknowledged.
	mark store.Point
	// checkpoints are oldest first, and all from after the latest seek.
	checkpoints []checkpoint
	// sample has a zero time if none counts. It covers at least the messages before covered.
	sample  backend.Sample
	covered store.Point
}

func (g *gauge) note(now time.Time, end store.Point) {
	if n := len(g.checkpoints); n > 0 && g.checkpoints[n-1].end == end {
		return
	}
	if len(g.checkpoints) == maxCheckpoints {
		g.checkpoints = slices.Delete(g.checkpoints, 1, 2) // An earlier one can stand in for any, at some cost in precision.
	}
	g.checkpoints = append(g.checkpoints, checkpoint{now, end})
}

// take counts a sample only if it was taken after a checkpoint: an earlier one may be from before a seek.
func (g *gauge) take(sample backend.Sample, blur time.Duration) bool {
	before := 0
	for before < len(g.checkpoints) && g.checkpoints[before].at.Before(sample.At.Add(-blur)) {
		before++
	}
	if before == 0 || !sample.At.After(g.sample.At) {
		return false
	}
	g.checkpoints = slices.Delete(g.checkpoints, 0, before-1)
	g.sample, g.covered = sample, g.checkpoints[0].end
	if sample.Messages == 0 {
		g.advance(g.covered)
	}
	return true
}

func (g *gauge) advance(to store.Point) {
	if to.Offset > g.mark.Offset {
		g.mark = to
	}
}

// forget voids what was measured before a seek.
func (g *gauge) forget() { *g = gauge{mark: g.mark} }

// backlog errs on the high side. Sizes are the log's average, since Google's count pulsub's attributes too.
func (g *gauge) backlog(end store.Point) (messages, bytes int64) {
	most, mostBytes := end.Offset-g.mark.Offset, end.Bytes-g.mark.Bytes
	if g.sample.At.IsZero() {
		return most, mostBytes
	}
	// The sample itself may exceed the log's bound: it counts duplicates and messages without a position.
	messages = max(g.sample.Messages, min(most, g.sample.Messages+end.Offset-g.covered.Offset))
	if messages >= most {
		return messages, mostBytes
	}
	return messages, int64(float64(mostBytes) * float64(messages) / float64(most))
}
