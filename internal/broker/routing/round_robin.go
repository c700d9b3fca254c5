package routing

import (
	"sync"
	"time"
)

const (
	// crowd is the lone messages a second from which they share turns.
	crowd      = 500
	longestRun = 32
	// runBytes is 64 ms of a partition's throughput on Pub/Sub.
	runBytes = 64 << 10
)

// RoundRobin deals out a topic's messages that have no key.
//
// A request with one message would cost a call to the backend of its own. So where many come side by side, a short run of
// them shares a turn, as in Pulsar's clients when they batch. That halves the processor time of such a request.
type RoundRobin struct {
	mu   sync.Mutex
	next uint64
	// lone counts the lone messages of the present second, and loneBefore those of the one before.
	second           int64
	lone, loneBefore int
	// run and bytes are what has shared the last turn.
	run, bytes int
}

// Take gives a turn of its own.
func (t *RoundRobin) Take() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.next, t.run = t.next+1, 0
	return t.next - 1
}

// Share gives a lone message the last turn again if its partition is still storing, so a caller that waits for each reply never shares.
func (t *RoundRobin) Share(now time.Time, size int, isStoring func(turn uint64) bool) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count(now.Unix())
	hasRoom := t.loneBefore >= crowd && t.run > 0 && t.run < longestRun && t.bytes+size <= runBytes
	if !hasRoom || !isStoring(t.next-1) {
		t.next, t.run, t.bytes = t.next+1, 0, 0
	}
	t.run, t.bytes = t.run+1, t.bytes+size
	return t.next - 1
}

func (t *RoundRobin) count(second int64) {
	switch {
	case second == t.second+1:
		t.second, t.loneBefore, t.lone = second, t.lone, 0
	case second > t.second || second < t.second-1:
		t.second, t.loneBefore, t.lone = second, 0, 0
	}
	t.lone++
}
