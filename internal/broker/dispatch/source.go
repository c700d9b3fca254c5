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

// pubSubSource keeps Google's subscription in step by acknowledgements, and goes back by seeks.
type pubSubSource struct{ *feed }

func (f pubSubSource) open(ctx context.Context, reader *stream, _ func()) (backend.Stream, error) {
	window := backend.Window{Messages: reader.window.messages, Bytes: reader.window.bytes, AckDeadline: lease}
	return f.sub.env.Backend.Open(ctx, f.log.Resource, f.stored.Resource, window)
}

func (f pubSubSource) skipTrimmed()                     { f.skipSparing(f.log.Start(), f.spared(0)) }
func (f pubSubSource) backlog() (messages, bytes int64) { return f.cursor.Backlog(f.log.End()) }
func (pubSubSource) markMoved()                         {}
