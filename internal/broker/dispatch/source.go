package dispatch

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
)

// source is a feed's subscription at the backend. The methods without a context need the subscription's lock.
type source interface {
	// open starts an attempt at streaming, which reopen ends.
	open(ctx context.Context, reader *stream, reopen func()) (backend.Stream, error)
	ack(id string)
	extend(ctx context.Context, ids []string, by time.Duration)
	markMoved()
	// seek has the missing messages come again, and expireDropped gives up those that never will.
	seek(margin time.Duration, notBefore time.Time)
	expireDropped()
	// skipTrimmed moves a cursor that was just loaded up to the log's start, which may have passed it.
	skipTrimmed()
	backlog() (messages, bytes int64)
}

func sourceOf(f *feed) source {
	if index := f.log.Lite(); index != nil {
		return &liteSource{feed: f, index: index}
	}
	return pubSubSource{f}
}

// takeAckID takes a message's ack id, if it has one, and makes room in the window.
func (f *feed) takeAckID(m *message) string {
	id := m.ackID
	if id != "" {
		m.ackID = ""
		f.inWindow.remove(m)
		f.stream.makeRoom()
	}
	return id
}

// acknowledge tells the backend to forget a message.
func (f *feed) acknowledge(m *message) {
	if id := f.takeAckID(m); id != "" && !f.discarded {
		f.source.ack(id)
	}
}

func (f *feed) extendAckDeadlines(now time.Time) {
	if now.Sub(f.extendedAt) < extendEvery {
		return
	}
	f.extendedAt = now
	var ids []string
	for _, m := range f.all() {
		if m.ackID != "" {
			ids = append(ids, m.ackID)
		}
	}
	if len(ids) > 0 {
		f.sub.background(func(ctx context.Context) { f.source.extend(ctx, ids, ackDeadline) })
	}
}
