package dispatch

// HasReceipts tells whether a batch is out that its caller can still commit.
func (s *Subscription) HasReceipts() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.receipts) > 0
}
