package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// headSpacing bounds the rate at which the head is asked for, whatever the rate of requests.
	headSpacing = 25 * time.Millisecond
	// AwaitHead waits for no longer than headWait, and only if what is known is older than freshFor.
	headWait = 500 * time.Millisecond
	freshFor = time.Second
	// farBehind is more entries than are worth waiting for.
	farBehind = 50_000
	// fillBytes is how much the index reads before it lets others use the private reader.
	fillBytes = 8 << 20
)

var refillPauses = gax.Backoff{Initial: 100 * time.Millisecond, Max: 10 * time.Second}

// headRequest is shared by all who came before it began.
type headRequest struct {
	asked, began time.Time
	done         chan struct{}
	err          error
}

// headRequestSince gives one that began, or will begin, after a time. It needs the lock.
func (x *LiteIndex) headRequestSince(since time.Time) *headRequest {
	previous := x.latest
	if previous != nil && previous.began.After(since) {
		return previous
	}
	if x.queued != nil {
		return x.queued
	}
	next := &headRequest{asked: time.Now(), done: make(chan struct{})}
	if x.background(func() { x.askHead(previous, next) }) {
		x.queued = next
	} else {
		next.err = ErrClosed
		close(next.done)
	}
	return next
}

func (x *LiteIndex) askHead(previous, next *headRequest) {
	defer close(next.done)
	if previous != nil {
		<-previous.done
		time.Sleep(headSpacing - time.Since(previous.began))
	}
	x.mu.Lock()
	next.began, x.latest, x.queued = time.Now(), next, nil
	x.mu.Unlock()
	if next.err = x.readHead(next.began); x.ctx.Err() != nil {
		next.err = ErrClosed
	}
}

func (x *LiteIndex) readHead(began time.Time) error {
	indexed := x.next.Load()
	head, err := x.streamHead(x.ctx)
	if err == nil && head < indexed {
		head, err = x.confirmHead(x.ctx)
	}
	if err == nil && head < indexed {
		err = x.restartIf(x.ctx, func() bool { return x.next.Load() >= indexed })
	}
	if err != nil {
		return err
	}
	x.mu.Lock()
	x.headAt = began
	x.noteHead(head)
	x.mu.Unlock()
	return x.Follow(x.ctx, x)
}

// confirmHead is for when a stream's head is below the index. That may lag for any time, and only the computed one
// is promised to be past every acknowledged publish.
func (x *LiteIndex) confirmHead(ctx context.Context) (int64, error) {
	if err := x.Quota.Wait(ctx); err != nil {
		return 0, err
	}
	return x.backend.ComputeHead(ctx, x.Resource)
}

// noteHead has the index filled up to an entry. It needs the lock.
func (x *LiteIndex) noteHead(head int64) {
	if head > x.head {
		x.head = head
		if x.behind() > 0 {
			x.env.Changed()
		}
	}
	if !x.filling && x.behind() > 0 {
		x.failure, x.filling = nil, x.background(x.fill)
	}
}

// fill reads what the index lacks. Its stream does the indexing, as every stream does.
func (x *LiteIndex) fill() {
	for pauses := refillPauses; x.ctx.Err() == nil; {
		x.mu.Lock()
		head, behind, changed := x.head, x.behind() > 0, x.awaitChange()
		x.filling = behind
		x.mu.Unlock()
		if !behind {
			if err := x.Follow(x.ctx, x); err != nil {
				x.Logger.Debug("moving cursors to the index failed; it is tried again", "error", err)
			}
			return
		}
		var retry <-chan time.Time
		if from := x.next.Load(); from < head {
			room := fillBytes
			err := x.readPrivate(x.ctx, from,
				func(entry *pulsar.Entry) { room -= entry.Size() + messageOverhead },
				func() bool { return room <= 0 || x.next.Load() >= head || x.IsTerminated() })
			if x.noteFilled(err); err == nil {
				pauses = refillPauses
				continue
			}
			changed, retry = nil, time.After(pauses.Pause())
		}
		select {
		case <-changed:
		case <-retry:
		case <-x.ctx.Done():
		}
	}
}

func (x *LiteIndex) noteFilled(err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ctx.Err() != nil {
		return
	}
	if err != nil && x.failure == nil {
		x.Logger.Warn("indexing the partition's messages failed; it is tried again", "resource", x.Resource, "error", err)
	}
	x.failure = err
	x.announce()
}

// awaitIndexed waits until the entries before one are committed, or an attempt to read them fails.
func (x *LiteIndex) awaitIndexed(ctx context.Context, entry int64) error {
	for waited := false; ; waited = true {
		x.mu.Lock()
		reached := x.behind() == 0 || x.positionAt(x.tail.End.Offset).Entry >= entry
		failure, changed := x.failure, x.awaitChange()
		x.mu.Unlock()
		switch {
		case reached:
			return nil
		case failure != nil && waited:
			return failure
		}
		select {
		case <-changed:
		case <-x.ctx.Done():
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (x *LiteIndex) catchUp(ctx context.Context) error {
	if x.IsTerminated() {
		return nil
	}
	x.mu.Lock()
	asked := x.headRequestSince(time.Now())
	x.mu.Unlock()
	err := x.awaitRequest(ctx, asked)
	if err == nil {
		return x.Follow(ctx, x)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return x.errIndexing()
	}
	return err
}

func (x *LiteIndex) awaitRequest(ctx context.Context, asked *headRequest) error {
	select {
	case <-asked.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if asked.err != nil {
		return asked.err
	}
	x.mu.Lock()
	head := x.head
	x.mu.Unlock()
	return x.awaitIndexed(ctx, head)
}

func (x *LiteIndex) errIndexing() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if behind := x.behind(); behind > 0 {
		return pulsar.Refuse(pulsar.Unavailable, "What Lite's own clients have published is still being indexed, with about %d messages to go: retry", behind)
	}
	return pulsar.Refuse(pulsar.Unavailable, "Lite has not said yet what the topic holds: retry")
}

// RefreshHead has an index look for new messages in the background, unless it has done so within that time.
func (x *LiteIndex) RefreshHead(within time.Duration) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.retention.Terminated {
		x.headRequestSince(time.Now().Add(-within))
	}
}

// AwaitHead waits a moment, counted from the RefreshHead, for an index that is out of date. It tells when the
// head was last seen, which is zero for never, and fails only if the log's figures would mean nothing.
func (x *LiteIndex) AwaitHead(ctx context.Context) (seenAt time.Time, err error) {
	if x.IsTerminated() {
		return time.Now(), nil
	}
	x.mu.Lock()
	asked, isStale := x.latest, time.Since(x.headAt) > freshFor
	if x.queued != nil {
		asked = x.queued
	}
	head, behind := x.head, x.behind()
	x.mu.Unlock()
	if asked != nil && behind < farBehind && (isStale || behind > 0) {
		limited, cancel := context.WithDeadline(ctx, asked.asked.Add(headWait))
		defer cancel()
		// After a failure the figures are shown as they are, with their age.
		if isStale {
			_ = x.awaitRequest(limited, asked)
		} else {
			_ = x.awaitIndexed(limited, head)
		}
	}
	x.mu.Lock()
	// Until its first message is found, the head of an adopted topic counts those that are long gone too.
	seenAt, isBlank := x.headAt, x.Adopted && x.tail.End.Offset == 0 && (x.headAt.IsZero() || x.head > 0)
	x.mu.Unlock()
	if isBlank {
		return seenAt, x.errIndexing()
	}
	return seenAt, nil
}
