package rangeread

import "github.com/pulsub/pulsub/internal/pulsar"

// result is a read in progress.
type result struct {
	// next is the first offset that is still missing.
	next, to int64
	// room is what is left of the caller's maxBytes.
	room    int
	entries []*pulsar.Entry
}

func (r *result) complete() bool { return r.next >= r.to }

// add takes the message at next, or ends the result there if it does not fit. The first always fits.
func (r *result) add(entry *pulsar.Entry) {
	size := entry.Size()
	if size > r.room && len(r.entries) > 0 {
		r.to = r.next
		return
	}
	r.entries, r.room = append(r.entries, entry), r.room-size
	r.next++
}
