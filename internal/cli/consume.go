package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/pulsub/pulsub/internal/workers/pipe"
	"github.com/pulsub/pulsub/internal/workers/spec"
)

// Consume writes a subscription's messages to a file or a pipe. The end of ctx is a normal end.
func Consume(ctx context.Context, options Options) error {
	return run(ctx, spec.Consume, options, func(p *plan, env pipe.Env) error {
		out, err := openOutput(p.File, p.Stdout, p.Format)
		if err != nil {
			return usage(err)
		}
		err = (&consumer{plan: p, env: env, out: out, progress: newProgress("written")}).consume(ctx)
		if ctx.Err() != nil && (errors.Is(err, context.Cause(ctx)) || errors.Is(err, context.Canceled)) {
			err = nil
		}
		return errors.Join(err, out.close())
	})
}

type consumer struct {
	*plan
	env      pipe.Env
	out      *output
	progress *progress
	buffer   []byte
}

func (c *consumer) consume(ctx context.Context) error {
	// Even under immediate a closed pipe must lose nothing. It only does without the wait for the disk.
	writeFirst := *c.spec
	if writeFirst.Acknowledge == spec.Immediate {
		writeFirst.Acknowledge = spec.Transactional
	}
	source, err := pipe.OpenConsumer(ctx, c.env, &writeFirst)
	if err != nil {
		return err
	}
	defer source.Close()
	if c.acknowledgesNothingUnasked() {
		fmt.Fprintln(c.Stderr, "pulsub: -S and -TP bring the adapter's defaults, so nothing is acknowledged: add -ACK transactional, or use --subscription and --topic")
	}
	if !c.Quiet && isTerminal(c.Stderr) && !isTerminal(c.out.file) {
		defer c.progress.show(c.Stderr)()
	}
	writing, giveUp := withGrace(ctx)
	defer giveUp()
	for {
		count := 0
		err := source.Stream(ctx, func(messages []pipe.Message) error {
			count += len(messages)
			return c.write(writing, messages)
		})
		if err != nil || count < endless {
			return err
		}
	}
}

func (c *consumer) write(ctx context.Context, messages []pipe.Message) error {
	c.buffer = c.buffer[:0]
	for _, message := range messages {
		data := message.Payload
		if c.Format == JSONL {
			var err error
			if data, err = message.MarshalJSON(); err != nil {
				return err
			}
		}
		if c.buffer = append(c.buffer, data...); c.Format != Logical {
			c.buffer = append(c.buffer, '\n')
		}
		c.env.Logger.Debug("received", "id", message.ID, "bytes", len(message.Payload), "redeliveries", message.Redeliveries)
	}
	// Nothing can end a write to a pipe that nobody reads, so after Ctrl-C it is left behind.
	done := make(chan error, 1)
	go func() { done <- c.out.write(c.buffer, c.spec.Acknowledge == spec.Transactional) }()
	select {
	case err := <-done:
		if err == nil {
			c.progress.add(len(messages), len(c.buffer))
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
