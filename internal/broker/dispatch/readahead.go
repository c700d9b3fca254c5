package dispatch

import "sync"

// windowShare is the part of what is left that one stream may take, so that later ones find some too.
const windowShare = 32

// ReadAhead shares a replica's memory among the windows of all its streams. It narrows a window when the stream
// opens, because what the backend has been allowed to send takes memory whether or not it is read. A nil one has no bound.
type ReadAhead struct {
	mu   sync.Mutex
	free int
}

// NewReadAhead has so many bytes to share.
func NewReadAhead(bytes int) *ReadAhead { return &ReadAhead{free: bytes} }

// take never gives less than the smallest window, so that no subscription waits for another.
func (r *ReadAhead) take(wanted int) int {
	if r == nil {
		return wanted
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	granted := max(min(wanted, r.free/windowShare), minWindowBytes)
	r.free -= granted
	return granted
}

func (r *ReadAhead) giveBack(bytes int) {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.free += bytes
	}
}
