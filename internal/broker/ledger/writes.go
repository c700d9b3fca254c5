package ledger

import (
	"time"

	"github.com/pulsub/pulsub/internal/pulsar/stats"
)

// countWrites needs the log's lock. A message's latency includes its wait in the queue.
func (l *Log) countWrites(now time.Time, p part) {
	took := now.Sub(p.of.queuedAt)
	for i, message := range p.messages {
		if p.positions[i] != Duplicate {
			l.writes.Add(now, took, message.Size())
		}
	}
}

// Writes describes what this owner has stored in the last minute. It is nil if that is nothing.
func (l *Log) Writes(now time.Time) *stats.Writes {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writes.Sum(now)
}
