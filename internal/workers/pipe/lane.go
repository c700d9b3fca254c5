package pipe

import (
	"context"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// unorderedWidth is how many requests without a key may be on their way to one Google topic.
const unorderedWidth = 64

var errHalted = pulsar.Refuse(pulsar.Conflict, "The message was not published, because an earlier failure has stopped the worker")

// laneKey has what the messages of one request must share: on a Google topic their key, and on a Pulsar one their producer.
type laneKey struct{ topic, key, producerName string }

// lane is the queue of messages that can share a request. It exists while it has messages or senders.
// The Publisher's lock guards it, and is needed by every function here that does not take it.
type lane struct {
	key laneKey
	to  sink
	// width is 1 where order matters. merges lets one call carry several batches.
	width  int
	merges bool

	// The first due items of queue may leave. The others are the batch that is filling.
	queue        []*item
	due          int
	fillingBytes int
	delay        *time.Timer
	senders      int
	// latest is the Send whose message ended the batch that was taken last. latestSent is closed once that batch is decided.
	latest     *Pending
	latestSent chan struct{}
}

// departure is a batch that has left its queue. It is sent once after, if set, is closed.
type departure struct {
	batch       []*item
	after, sent chan struct{}
}

func (p *Publisher) laneOf(it *item) *lane {
	key := laneKey{topic: it.to.name()}
	to, isPulsar := it.to.(*pulsarSink)
	if isPulsar {
		key.producerName = to.producerName
	}
	merges := p.inOrder || isPulsar
	if !merges {
		key.key = it.message.Key
	}
	l := p.lanes[key]
	if l == nil {
		l = &lane{key: key, to: it.to, width: 1, merges: merges}
		if !merges && key.key == "" {
			l.width = unorderedWidth
		}
		p.lanes[key] = l
	}
	return l
}

func (p *Publisher) enqueue(it *item) {
	l := p.laneOf(it)
	l.queue, l.fillingBytes = append(l.queue, it), l.fillingBytes+it.size
	switch {
	case p.isBatch(len(l.queue)-l.due, l.fillingBytes):
		p.seal(l)
	case l.delay == nil:
		var delay *time.Timer
		delay = time.AfterFunc(p.spec.BatchDelay(), func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if l.delay == delay {
				p.seal(l)
			}
		})
		l.delay = delay
	}
}

func (p *Publisher) isBatch(count, bytes int) bool {
	return count >= p.spec.BatchCount || bytes >= p.spec.BatchBytes
}

// seal lets the batch that is filling leave.
func (p *Publisher) seal(l *lane) {
	if l.due == len(l.queue) {
		return
	}
	if l.delay != nil {
		l.delay.Stop()
	}
	l.due, l.fillingBytes, l.delay = len(l.queue), 0, nil
	if l.senders < l.width {
		l.senders++
		p.running.Go(func() {
			for next := p.take(l); next != nil; next = p.take(l) {
				if next.after != nil {
					<-next.after
				}
				p.send(l.to, next.batch)
				close(next.sent)
			}
		})
	}
}

func (p *Publisher) flush() {
	for _, l := range p.lanes {
		p.seal(l)
	}
}

// take gives a sender its next batch, or nil when it is to end.
//
// Even in a wide lane the messages of one Send keep their order: a batch that continues a Send waits for
// the one before. It takes nothing of other Sends, or each would come to wait for its predecessor.
func (p *Publisher) take(l *lane) *departure {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.due == 0 {
		if l.senders--; l.senders == 0 && len(l.queue) == 0 {
			delete(p.lanes, l.key)
		}
		return nil
	}
	next, count := &departure{sent: make(chan struct{})}, 0
	if l.width > 1 && l.queue[0].pending == l.latest {
		next.after = l.latestSent
	}
	for bytes := 0; count < l.due && (l.merges || !p.isBatch(count, bytes)); count++ {
		if next.after != nil && l.queue[count].pending != l.latest {
			break
		}
		bytes += l.queue[count].size
	}
	next.batch = slices.Clone(l.queue[:count])
	l.latest, l.latestSent = l.queue[count-1].pending, next.sent
	clear(l.queue[:count])
	l.queue, l.due = l.queue[count:], l.due-count
	return next
}

// send returns when every item of the batch is decided. Its lane waits meanwhile, which keeps the order.
func (p *Publisher) send(to sink, batch []*item) {
	ctx := p.life
	if youngest := batch[len(batch)-1].clock; youngest != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, youngest.deadline)
		defer cancel()
	}
	for retries := 0; ; retries++ {
		if batch = p.stillWanted(batch, retries); len(batch) == 0 {
			return
		}
		if batch = p.record(ctx, batch, p.attempt(ctx, to, batch), retries < p.spec.RetryAttempts); len(batch) == 0 {
			return
		}
		pause(ctx, p.spec.RetryDelay())
	}
}

// stillWanted leaves out the items that have timed out, and all of them once the Publisher has halted.
func (p *Publisher) stillWanted(batch []*item, retries int) []*item {
	p.mu.Lock()
	defer p.mu.Unlock()
	batch = undecided(batch)
	if p.halted {
		for _, it := range batch {
			it.err = errHalted
		}
		p.fail(batch)
		return nil
	}
	if retries > 0 {
		p.count(func(c *Counts) { c.Retries += int64(len(batch)) })
	}
	return batch
}

func (p *Publisher) attempt(ctx context.Context, to sink, batch []*item) (outcomes []outcome) {
	p.requests <- struct{}{}
	defer func() { <-p.requests }()
	messages := make([]*pulsar.Message, len(batch))
	for i, it := range batch {
		messages[i] = &it.message
	}
	err := ctx.Err()
	if err == nil {
		err = safely(func() (err error) {
			outcomes, err = p.publishOrCreate(ctx, to, messages)
			return err
		})
	}
	if err != nil {
		return slices.Repeat([]outcome{{err: err}}, len(batch))
	}
	return outcomes
}

// record decides the items that an attempt has settled, and returns those to try again.
func (p *Publisher) record(ctx context.Context, batch []*item, outcomes []outcome, mayRetry bool) (again []*item) {
	p.mu.Lock()
	defer p.mu.Unlock()
	published := make([]*item, 0, len(batch))
	var failed []*item
	for i, it := range batch {
		switch err := outcomes[i].err; {
		case it.decided:
		case err == nil:
			it.decided, it.result.ID, published = true, outcomes[i].id, append(published, it)
			it.result.Repeat = outcomes[i].repeat
		case p.life.Err() != nil:
			it.err, failed = errStopped, append(failed, it)
		case ctx.Err() != nil || (it.clock != nil && !time.Now().Before(it.clock.deadline)):
			it.err, failed = p.timedOut(it.err), append(failed, it)
		case mayRetry && pulsar.Retryable(err):
			outcomes[i].pin(&it.message)
			it.err, again = err, append(again, it)
		default:
			it.err, failed = err, append(failed, it)
		}
	}
	p.count(func(c *Counts) { c.Published += int64(len(published)) })
	p.halt(failed)
	p.finish(published)
	return again
}
