package dispatch

// Restored says that the backend has the subscription again, so that no receive reports that it is missing
// while the stream waits to be reopened.
func (s *Subscription) Restored(partition int) {
	s.onFeed(partition, func(f *feed) {
		if f.stream != nil {
			f.stream.failure = nil
		}
	})
}
