package pipe

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session"
	"github.com/pulsub/pulsub/internal/workers/spec"
)

const (
	// framePatience is how long a logical message that is not complete waits for another part, with a target.
	framePatience = time.Second
	// leastRest keeps a worker without a retry delay from spinning on a fault.
	leastRest = 100 * time.Millisecond
	// longestBackoff caps the doubling of retryDelayMs.
	longestBackoff = time.Minute
)

// Forward delivers to the spec's target until ctx ends or the Consumer is closed, and then returns nil.
// It rides out faults that may pass. Any other error, such as a deleted subscription, ends it. Call it once.
//
// Messages go in the order of their arrival, and each is acknowledged once the target has it. One that
// fails is tried retryAttempts more times, after retryDelayMs and twice as long each time. Then it goes to
// deadLetterTopic. Without one, it is released with all that came after it, and tried afresh after a pause.
// What waiting cannot mend ends Forward: a topic that takes nothing any more, and a message that no topic takes.
//
// limit is the most physical messages that are held at once: S is MaxBatchMessages, and 0 is pollCount.
func (c *Consumer) Forward(ctx context.Context) error {
	if c.target == nil {
		return pulsar.Refuse(pulsar.Conflict, "The worker has no targetTopic and no webhook to deliver to")
	}
	ctx, leave, err := c.enter(ctx, 1)
	if err != nil {
		return err
	}
	defer leave()
	for {
		err := c.forwardRound(ctx)
		rest := c.spec.RetryDelay()
		switch _, undelivered := errors.AsType[*undeliveredError](err); {
		case ctx.Err() != nil:
			return nil
		case undelivered:
			c.note("Messages were released", err)
			rest = c.backoff(c.spec.RetryAttempts)
		case pulsar.KindOf(err) == pulsar.Conflict:
			// Other consumers leave no place, for now. After a handover one may be this worker's own last run.
		case !pulsar.Retryable(err):
			return err
		}
		if !pause(ctx, max(rest, leastRest)) {
			return nil
		}
	}
}

// backoff is the wait after that many retries.
func (c *Consumer) backoff(retries int) time.Duration {
	delay := c.spec.RetryDelay()
	return min(delay<<min(retries, 16), max(delay, longestBackoff))
}

// round is forwarding up to the first fault. Polling, delivering and acknowledging overlap, each in
// a goroutine of its own. It has three polls in memory at most, whatever the backlog.
type round struct {
	*custody
	// room has a unit for each message that may still be taken into custody.
	room     *semaphore.Weighted
	pollSize int
	polled   chan []Message
	// delivered never blocks: it has room for all that can be held.
	delivered chan []*hold
}

func (c *Consumer) forwardRound(ctx context.Context) error {
	most := c.mostHeld()
	r := &round{
		custody: c.newCustody(ctx), room: semaphore.NewWeighted(int64(most)),
		// Half, so that one poll can be on its way while another is delivered.
		pollSize: min(c.spec.PollCount, (most+1)/2),
		polled:   make(chan []Message, 1), delivered: make(chan []*hold, most),
	}
	defer r.close()
	ctx, end := context.WithCancelCause(ctx)
	var stages sync.WaitGroup
	defer stages.Wait()
	defer end(nil)
	defer close(r.delivered)
	stages.Go(func() { end(safely(func() error { return r.pollAll(ctx) })) })
	stages.Go(r.ackAll)
	for {
		select {
		case messages := <-r.polled:
			if err := r.deliverAll(ctx, messages); err != nil && ctx.Err() == nil {
				return err
			}
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

func (c *Consumer) mostHeld() int {
	most := min(c.spec.Limit, MaxHeld)
	switch c.spec.Limit {
	case spec.Unlimited:
		most = MaxBatchMessages
	case spec.NoWait:
		most = c.spec.PollCount
	}
	if c.spec.LogicalMessageMode {
		// A frame that is one part short must leave room for a poll.
		most = max(most, c.spec.LogicalMessageCount)
	}
	return most
}

func (r *round) pollAll(ctx context.Context) error {
	framer, most := newFramer(&r.spec), r.mostHeld()
	for {
		count, wait := min(r.pollSize, most-len(framer.parts)), longestWait
		if len(framer.parts) > 0 {
			wait = framePatience
		}
		if err := r.room.Acquire(ctx, int64(count)); err != nil {
			return err
		}
		arrivals, err := r.pollSource(ctx, count, wait)
		r.add(arrivals)
		if err != nil {
			return err
		}
		r.room.Release(int64(count - len(arrivals)))
		framer.maxSize = r.targetMaxSize()
		messages := framer.add(arrivals)
		if len(arrivals) == 0 {
			messages = framer.flush()
			pause(ctx, emptyPause)
		}
		if len(messages) == 0 {
			continue
		}
		select {
		case r.polled <- messages:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// ackAll outlasts the round's context, so that a stop repeats nothing that was delivered.
func (r *round) ackAll() {
	for holds := range r.delivered {
		for range len(r.delivered) {
			holds = append(holds, <-r.delivered...)
		}
		if err := r.ack(holds); err != nil {
			r.note("Delivered messages could not be acknowledged, and will come again", err)
		}
		r.room.Release(int64(len(holds)))
	}
}

func (r *round) deliverAll(ctx context.Context, messages []Message) error {
	for len(messages) > 0 {
		count := r.target.takes(messages)
		left, err := r.deliver(ctx, r.target, messages[:count], func(c *Counts) *int64 { return &c.Forwarded })
		refuser := "targetTopic"
		if err != nil && ctx.Err() == nil && r.deadLetter != nil && !isAboutTheTopic(err) {
			r.note("Messages go to deadLetterTopic", err)
			dead := deadLetters{topicTarget{r.deadLetter}, r.source.family(), r.spec.Subscription, err}
			left, err = r.deliver(ctx, dead, left, func(c *Counts) *int64 { return &c.DeadLettered })
			refuser = "deadLetterTopic"
		}
		if err != nil {
			return r.undelivered(refuser, &left[0], err)
		}
		messages = messages[count:]
	}
	return nil
}

// isAboutTheTopic tells a refusal that every message would get, as from a topic that is deleted or terminated.
func isAboutTheTopic(err error) bool {
	return slices.Contains([]pulsar.Kind{pulsar.NotFound, pulsar.Precondition, pulsar.Unauthorized, pulsar.Forbidden}, pulsar.KindOf(err))
}

// undelivered ends the round, or the worker if the message would be refused for ever. refuser is a key of the spec.
func (r *round) undelivered(refuser string, m *Message, err error) error {
	var remedy string
	switch {
	case isAboutTheTopic(err):
		remedy = "Restore that topic or name another"
	case !session.IsAboutOneMessage(err):
		return &undeliveredError{err}
	case r.deadLetter == nil:
		remedy = "Set a deadLetterTopic, or take the message off the subscription"
	default:
		remedy = "Name a deadLetterTopic that can store it, or take the message off the subscription"
	}
	return pulsar.Refuse(pulsar.Precondition, "%s refuses message %s, which stays in the subscription: %v. %s, then start the worker again",
		refuser, m.ID, err, remedy)
}

// deliver retries what fails, and passes on to be acknowledged what does not. It returns what is left.
func (r *round) deliver(ctx context.Context, to target, messages []Message, counter ending) ([]Message, error) {
	for retries := 0; ctx.Err() == nil; retries++ {
		outcomes := to.deliver(ctx, messages)
		done := make([]*hold, 0, len(messages))
		for i, o := range outcomes {
			if o.err == nil {
				done = append(done, messages[i].holds...)
			}
			o.pin(&messages[i].Message)
		}
		if len(done) > 0 {
			r.count(func(c *Counts) { *counter(c) += int64(len(done)) })
			r.delivered <- done
		}
		var err error
		messages, err = unsent(messages, outcomes)
		if i := slices.IndexFunc(outcomes, func(o outcome) bool { return isAboutTheTopic(o.err) }); i >= 0 {
			err = outcomes[i].err
		}
		if err == nil || retries >= r.spec.RetryAttempts || !pulsar.Retryable(err) || ctx.Err() != nil {
			return messages, err
		}
		r.note("A delivery failed, and will be tried again", err)
		if pause(ctx, r.backoff(retries)) {
			r.count(func(c *Counts) { c.Retries += int64(len(holdsOf(messages))) })
		}
	}
	return messages, ctx.Err()
}

// undeliveredError ends a round, and never the worker.
type undeliveredError struct{ cause error }

func (e *undeliveredError) Error() string { return e.cause.Error() }
