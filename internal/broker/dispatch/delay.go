package dispatch

import (
	"container/heap"
	"slices"
	"time"
)

// delayed is a heap of the messages that wait for a time: their producer's, or the end of a nack's delay.
type delayed []*message

func (d *delayed) Len() int           { return len(*d) }
func (d *delayed) Less(i, j int) bool { return (*d)[i].dueAt.Before((*d)[j].dueAt) }
func (d *delayed) Swap(i, j int)      { (*d)[i], (*d)[j] = (*d)[j], (*d)[i] }
func (d *delayed) Push(m any)         { *d = append(*d, m.(*message)) } //nolint:errcheck,forcetypeassert // Only delay pushes.

func (d *delayed) Pop() any {
	last := len(*d) - 1
	m := (*d)[last]
	(*d)[last], *d = nil, (*d)[:last]
	return m
}

func (f *feed) delay(m *message, until time.Time) {
	m.dueAt = until
	heap.Push(&f.delayed, m)
}

func (f *feed) honoursDelays() bool { return f.active == nil && f.sub.env.Policies().DelayedDelivery }

// delayIfEarly holds back a message whose producer gave it a later time.
func (f *feed) delayIfEarly(m *message) bool {
	early := !m.deliverAt.IsZero() && f.honoursDelays() && m.deliverAt.After(time.Now())
	if early {
		f.delay(m, m.deliverAt)
	}
	return early
}

func (f *feed) releaseDue(now time.Time) {
	var due []*message
	for len(f.delayed) > 0 && !f.delayed[0].dueAt.After(now) {
		due = append(due, f.delayed[0])
		heap.Pop(&f.delayed)
	}
	f.undelay(due)
}

// hasNackDelay tells whether a message waits for a time that closing the streams would forget.
func (f *feed) hasNackDelay() bool {
	return slices.ContainsFunc(f.delayed, func(m *message) bool { return m.nackedBy != nil })
}

// endDelays ends the wait of the messages that match.
func (f *feed) endDelays(match func(*message) bool) { f.undelay(f.removeDelayed(match)) }

func (f *feed) removeDelayed(match func(*message) bool) (removed []*message) {
	f.delayed = slices.DeleteFunc(f.delayed, func(m *message) bool {
		if !match(m) {
			return false
		}
		removed = append(removed, m)
		return true
	})
	heap.Init(&f.delayed)
	return removed
}

func (f *feed) undelay(messages []*message) {
	if len(messages) == 0 {
		return
	}
	for _, m := range messages {
		m.dueAt, m.nackedBy = time.Time{}, nil
	}
	f.giveBack(messages)
	f.sub.announce()
}

// reconsiderDelays follows a change of the type or the policy that decide whether delivery times count.
func (f *feed) reconsiderDelays() {
	if !f.honoursDelays() {
		f.endDelays(func(m *message) bool { return m.nackedBy == nil })
		return
	}
	f.ready, f.returned = slices.DeleteFunc(f.ready, f.delayIfEarly), slices.DeleteFunc(f.returned, f.delayIfEarly)
}

// withdraw takes a message out of the queue that it waits in, and tells whether there was one.
func (f *feed) withdraw(m *message) bool {
	before := f.queued() + len(f.delayed)
	isThis := func(other *message) bool { return other == m }
	if m.dueAt.IsZero() {
		f.ready, f.returned = slices.DeleteFunc(f.ready, isThis), slices.DeleteFunc(f.returned, isThis)
	} else {
		f.removeDelayed(isThis)
	}
	return f.queued()+len(f.delayed) < before
}
