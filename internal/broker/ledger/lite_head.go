package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// CatchUpWait is how long a request should wait for an index. The indexing goes on after it.
const CatchUpWait = 10 * time.Second

const (
	// lookSpacing bounds the rate at which the head is asked for, whatever the rate of requests.
	lookSpacing = 25 * time.Millisecond
	// A glance waits for no longer than moment, and only if what is known is older than freshFor.
	moment   = 500 * time.Millisecond
	freshFor = time.Second
	// farBehind is more entries than are worth waiting for.
	farBehind = 50_000
	// fillBytes is how much the index reads before others get a turn at the tap.
	fillBytes = 8 << 20

	firstRefill = 100 * time.Millisecond
	maxRefill   = 10 * time.Second
)

// look is one request for the head, shared by all who came before it began.
type look struct {
	asked, began time.Time
	done         chan struct{}
	err          error
}

// lookSince gives a look that began, or will begin, after a time. It needs the lock.
func (l *Log) lookSince(since time.Time) *look {
	x := l.index
	previous := x.latest
	if previous != nil && previous.began.After(since) {
		return previous
	}
	if x.queued != nil {
		return x.queued
	}
	next := &look{asked: time.Now(), done: make(chan struct{})}
	if x.background(func() { l.runLook(previous, next) }) {
		x.queued = next
	} else {
		next.err = ErrClosed
		close(next.done)
	}
	return next
}

func (l *Log) runLook(previous, next *look) {
	x := l.index
	defer close(next.done)
	if previous != nil {
		<-previous.done
		time.Sleep(lookSpacing - time.Since(previous.began))
	}
	l.mu.Lock()
	next.began, x.latest, x.queued = time.Now(), next, nil
	l.mu.Unlock()
	if next.err = l.readHead(next.began); x.ctx.Err() != nil {
		next.err = ErrClosed
	}
}

func (l *Log) readHead(began time.Time) error {
	x := l.index
	indexed := x.next.Load()
	head, err := l.tapHead(x.ctx)
	if err == nil && head < indexed {
		head, err = l.confirmHead(x.ctx)
	}
	if err == nil && head < indexed {
		err = l.restartIfPast(x.ctx, indexed)
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	x.headAt = began
	l.noteHead(head)
	l.mu.Unlock()
	return x.Follow(x.ctx, l)
}

// confirmHead is for when a stream's head is below the index. That may lag for any time, and only the computed one
// is promised to be past every acknowledged publish.
func (l *Log) confirmHead(ctx context.Context) (int64, error) {
	if err := l.index.Quota.Wait(ctx); err != nil {
		return 0, err
	}
	return l.index.backend.ComputeHead(ctx, l.Resource)
}

// noteHead has the index filled up to an entry. It needs the lock.
func (l *Log) noteHead(head int64) {
	x := l.index
	if head > x.head {
		x.head = head
		if l.behind() > 0 {
			l.env.Changed()
		}
	}
	if !x.filling && l.behind() > 0 {
		x.failure, x.filling = nil, x.background(l.fill)
	}
}

// fill reads what the index lacks. Its stream does the indexing, as every stream does.
func (l *Log) fill() {
	x := l.index
	for pause := firstRefill; x.ctx.Err() == nil; {
		l.mu.Lock()
		head, behind, changed := x.head, l.behind() > 0, x.awaitChange()
		x.filling = behind
		l.mu.Unlock()
		if !behind {
			if err := x.Follow(x.ctx, l); err != nil {
				x.Logger.Debug("moving cursors to the index failed; it is tried again", "error", err)
			}
			return
		}
		var retry <-chan time.Time
		if from := x.next.Load(); from < head {
			room := fillBytes
			err := l.readTap(x.ctx, from,
				func(entry *pulsar.Entry) { room -= entry.Size() + messageOverhead },
				func() bool { return room <= 0 || x.next.Load() >= head || l.IsTerminated() })
			if l.noteFilled(err); err == nil {
				pause = firstRefill
				continue
			}
			changed, retry, pause = nil, time.After(pause), min(2*pause, maxRefill)
		}
		select {
		case <-changed:
		case <-retry:
		case <-x.ctx.Done():
		}
	}
}

func (l *Log) noteFilled(err error) {
	x := l.index
	l.mu.Lock()
	defer l.mu.Unlock()
	if x.ctx.Err() != nil {
		return
	}
	if err != nil && x.failure == nil {
		x.Logger.Warn("indexing the partition's messages failed; it is tried again", "resource", l.Resource, "error", err)
	}
	x.failure = err
	x.announce()
}

// awaitIndexed waits until the entries before one are committed, or an attempt to read them fails.
func (l *Log) awaitIndexed(ctx context.Context, entry int64) error {
	x := l.index
	for waited := false; ; waited = true {
		l.mu.Lock()
		reached := l.behind() == 0 || l.positionAt(l.tail.End.Offset).Entry >= entry
		failure, changed := x.failure, x.awaitChange()
		l.mu.Unlock()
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

// CatchUp indexes all that the backend held when it was called. If ctx ends first, that goes on in the
// background. On a log that is no index it does nothing.
func (l *Log) CatchUp(ctx context.Context) error {
	x := l.index
	if x == nil || l.IsTerminated() {
		return nil
	}
	l.mu.Lock()
	asked := l.lookSince(time.Now())
	l.mu.Unlock()
	err := l.awaitLook(ctx, asked)
	if err == nil {
		return x.Follow(ctx, l)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return l.errIndexing()
	}
	return err
}

func (l *Log) awaitLook(ctx context.Context, asked *look) error {
	select {
	case <-asked.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if asked.err != nil {
		return asked.err
	}
	l.mu.Lock()
	head := l.index.head
	l.mu.Unlock()
	return l.awaitIndexed(ctx, head)
}

func (l *Log) errIndexing() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if behind := l.behind(); behind > 0 {
		return pulsar.Refuse(pulsar.Unavailable, "What Lite's own clients have published is still being indexed, with about %d messages to go: retry", behind)
	}
	return pulsar.Refuse(pulsar.Unavailable, "Lite has not said yet what the topic holds: retry")
}

// Glance has an index look for new messages in the background, unless it has done so within that time.
func (l *Log) Glance(within time.Duration) {
	if l.index == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.retention.Terminated {
		l.lookSince(time.Now().Add(-within))
	}
}

// AwaitGlance waits a moment, counted from the Glance, for an index that is out of date. It tells when the
// head was last seen, which is zero for never, and fails only if the log's figures would mean nothing.
func (l *Log) AwaitGlance(ctx context.Context) (seenAt time.Time, err error) {
	x := l.index
	if x == nil || l.IsTerminated() {
		return time.Now(), nil
	}
	l.mu.Lock()
	asked, isStale := x.latest, time.Since(x.headAt) > freshFor
	if x.queued != nil {
		asked = x.queued
	}
	head, behind := x.head, l.behind()
	l.mu.Unlock()
	if asked != nil && behind < farBehind && (isStale || behind > 0) {
		limited, cancel := context.WithDeadline(ctx, asked.asked.Add(moment))
		defer cancel()
		// After a failure the figures are shown as they are, with their age.
		if isStale {
			_ = l.awaitLook(limited, asked)
		} else {
			_ = l.awaitIndexed(limited, head)
		}
	}
	l.mu.Lock()
	// Until its first message is found, the head of an adopted topic counts those that are long gone too.
	seenAt, isBlank := x.headAt, x.Adopted && l.tail.End.Offset == 0 && (x.headAt.IsZero() || x.head > 0)
	l.mu.Unlock()
	if isBlank {
		return seenAt, l.errIndexing()
	}
	return seenAt, nil
}
