package pulsubtest

// RunSecondPasses brings forward the removals that wait for late creates, and waits until no tombstone is left.
func (s *Server) RunSecondPasses() {
	s.t.Helper()
	s.SQL(`UPDATE pulsub.tombstones SET due_at = now() WHERE passes = 1`)
	Eventually(s.t, "no tombstone is left", func() bool { return s.Rows("tombstones") == 0 })
}
