package pipe

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// idleHold is how long a run waits for another message, whose writing would show that those before it were used.
const idleHold = 10 * time.Second

// Outlet takes a run's messages, and tells when they have been used, which may be after later ones were written.
// It calls used with how many more of them, oldest first, may be acknowledged.
type Outlet interface {
	Write(messages []Message, used func(count int) error) error
	// Settle decides on the messages that are left, since no more will be written for now.
	Settle(used func(count int) error) error
}

// StreamTo is a Stream that acknowledges what out has used. The other messages stay held, and are released when the run ends.
func (c *Consumer) StreamTo(ctx context.Context, out Outlet) error {
	return c.inRun(ctx, func(ctx context.Context, r *run) error {
		s := &outletRun{run: r, out: out}
		for !r.ended {
			if err := s.step(ctx); err != nil {
				return err
			}
		}
		return s.settle()
	})
}

type outletRun struct {
	*run
	out Outlet
	// unused has the holds of each message that is written and not known to be used.
	unused [][]*hold
	// waitedInVain tells that the latest write was followed by an empty poll while messages were unused.
	waitedInVain bool
	// blocks tells that the subscription lends nothing more while a message is out, as under a limit of one unacknowledged.
	blocks bool
}

func (s *outletRun) step(ctx context.Context) error {
	if s.longestWait = longestWait; len(s.unused) > 0 {
		s.longestWait = idleHold
	}
	lastWrite := s.lastArrival
	messages, err := s.next(ctx)
	switch {
	case ctx.Err() != nil || err != nil:
		s.ended = true
		return cmp.Or(s.settle(), context.Cause(ctx), err)
	case len(messages) > 0:
		s.blocks = s.blocks || s.waitedInVain && messages[0].PublishTime.Before(lastWrite)
		return s.write(messages)
	case len(s.unused) > 0 && (s.ended || time.Since(s.lastArrival) >= idleHold):
		err := s.settle()
		s.waitedInVain, s.ended = true, false // Only the next poll tells whether the subscription is empty.
		return err
	}
	return nil
}

func (s *outletRun) write(messages []Message) error {
	for i := range messages {
		s.unused = append(s.unused, messages[i].holds)
	}
	err := s.out.Write(messages, s.acknowledge)
	if err == nil && (s.blocks || s.source.holdsBackKeys() && messages[len(messages)-1].HasKey) {
		err = s.settle()
	}
	s.lastArrival, s.waitedInVain = time.Now(), false
	return err
}

func (s *outletRun) settle() error {
	if len(s.unused) == 0 {
		return nil
	}
	return s.out.Settle(s.acknowledge)
}

func (s *outletRun) acknowledge(count int) error {
	holds := slices.Concat(s.unused[:count]...)
	s.unused = slices.Delete(s.unused, 0, count)
	err := s.ack(holds)
	// A receipt goes stale when its topic moves, and the run can take those messages again.
	if pulsar.KindOf(err) == pulsar.Conflict && !s.ended {
		s.note("Messages could not be acknowledged, and come again", err)
		return nil
	}
	return err
}
