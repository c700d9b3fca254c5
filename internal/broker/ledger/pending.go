package ledger

// Pending counts the messages that have been queued, and are neither stored nor failed yet.
func (l *Log) Pending() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writer.pending
}
