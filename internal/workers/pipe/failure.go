package pipe

import (
	"context"
	"errors"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// reportTimeout bounds how long a failure's result waits for errorTopic.
const reportTimeout = 10 * time.Second

// halt fails items whose publish failed, and under failOnError the Publisher too.
// It needs the lock, as do fail and finish.
func (p *Publisher) halt(items []*item) {
	if len(items) > 0 && (p.spec.FailOnError || errors.Is(items[0].err, errPanic)) && p.life.Err() == nil {
		p.halted = true
		p.failWith(items[0].err)
	}
	p.fail(items)
}

// fail decides items with their errors. They stay outstanding until errorTopic has them.
func (p *Publisher) fail(items []*item) {
	if len(items) == 0 {
		return
	}
	for _, it := range items {
		it.setFailure()
	}
	p.count(func(c *Counts) { c.Failed, c.LastError = c.Failed+int64(len(items)), items[0].err.Error() })
	if p.errorTopic == nil {
		p.finish(items)
		return
	}
	p.running.Go(func() {
		if err := safely(func() error { return p.report(items) }); err != nil {
			p.note("A failure could not be written to errorTopic", err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.finish(items)
	})
}

// finish makes room, and hands out the results.
func (p *Publisher) finish(items []*item) {
	p.count(func(c *Counts) { c.Outstanding -= int64(len(items)) })
	for _, it := range items {
		p.outstanding, p.outstandingBytes = p.outstanding-1, p.outstandingBytes-it.size
		if c := it.clock; c != nil {
			if c.left--; c.left == 0 {
				c.timer.Stop()
			}
		}
		it.complete()
	}
	if p.outstanding == 0 {
		p.idle.Broadcast()
	}
	p.room.Raise()
}

// turnAway fails items that were never taken in. Only their caller hears of them.
func (p *Publisher) turnAway(items []*item, why error) {
	if len(items) == 0 {
		return
	}
	for _, it := range items {
		it.err = why
		it.setFailure()
	}
	p.count(func(c *Counts) { c.Failed += int64(len(items)) })
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, it := range items {
		it.complete()
	}
}

func (p *Publisher) report(items []*item) (err error) {
	reports := make([]*pulsar.Message, len(items))
	for i, it := range items {
		reports[i] = p.reportOf(*it.result)
	}
	ctx, cancel := context.WithTimeout(p.life, reportTimeout)
	defer cancel()
	for retries := 0; ; retries++ {
		reports, err = unsent(reports, p.errorTopic.publish(ctx, reports))
		if err == nil || !pulsar.Retryable(err) || retries == p.spec.RetryAttempts || !pause(ctx, p.spec.RetryDelay()) {
			return err
		}
	}
}

// reportOf has the result's JSON as its payload: an attribute at Google holds only 1,024 bytes, too few for
// the original message. One that does not fit in a payload either is left out, and shows as null.
func (p *Publisher) reportOf(result Result) *pulsar.Message {
	report := &pulsar.Message{Properties: map[string]string{errorAttribute: "true"}, Producer: p.env.Client.Name}
	report.Payload, _ = result.MarshalJSON() // Text, bytes and valid JSON always encode.
	if p.errorTopic.check(report) != nil {
		result.Original, result.message = nil, nil
		report.Payload, _ = result.MarshalJSON()
	}
	return report
}

// unsent picks what an attempt did not store, and gives the first reason.
func unsent[T any](tried []T, outcomes []outcome) (left []T, first error) {
	for i, o := range outcomes {
		if o.err == nil {
			continue
		}
		if left = append(left, tried[i]); first == nil {
			first = o.err
		}
	}
	return left, first
}
