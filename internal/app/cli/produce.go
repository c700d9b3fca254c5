package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/workers/pipe"
	"github.com/pulsub/pulsub/internal/workers/spec"
)

// interruptGrace is how long work in flight may take to finish after Ctrl-C.
const interruptGrace = 3 * time.Second

var errInterrupted = errors.New("interrupted")

// Produce publishes the messages of a file or a pipe, in order. It returns nil only if all of them are stored, now or as an earlier run's.
func Produce(ctx context.Context, options Options) error {
	return run(ctx, spec.Publish, options, func(p *plan, env pipe.Env) error {
		producer := &producer{plan: p, env: env, progress: newProgress("published")}
		err := producer.produce(ctx)
		if producer.repeats > 0 {
			env.Logger.Warn("dropped as repeats", "messages", producer.repeats)
			fmt.Fprintf(p.Stderr, "pulsub: messages dropped as repeats: %d. The topic has had their sequence ids, or higher ones, from --user %q; "+
				"if they are new, publish them under another name\n", producer.repeats, env.Client.Name)
		}
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			err = &Error{ExitInterrupted, errInterrupted}
		}
		return fmt.Errorf("%w (published: %d)", err, env.Counters.Counts().Published-producer.repeats)
	})
}

type producer struct {
	*plan
	env       pipe.Env
	publisher *pipe.Publisher
	progress  *progress
	// repeats counts the messages that deduplication dropped.
	repeats int64
}

// sent is a record that waits for its results.
type sent struct {
	number, bytes int
	pending       *pipe.Pending
}

func (p *producer) produce(ctx context.Context) error {
	input, closeInput, err := openInput(p.File, p.Stdin)
	if err != nil {
		return Usage(err)
	}
	defer closeInput()
	if err := p.checkFile(ctx, input); err != nil {
		return err
	}
	// Frames are split as they are read.
	physical := *p.spec
	physical.LogicalMessageMode = false
	if p.publisher, err = pipe.OpenPublisher(ctx, p.env, &physical, pipe.InOrder); err != nil {
		return err
	}
	if !p.Quiet && isTerminal(p.Stderr) && !isTerminal(input) {
		defer p.progress.show(p.Stderr)()
	}
	return p.publish(ctx, input)
}

// checkFile reads a file once before it is published, so that it can be mended and sent again without duplicates.
func (p *producer) checkFile(ctx context.Context, input *os.File) error {
	info, err := input.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	start, err := input.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	for _, err := range p.Format.records(interruptible{ctx, io.NewSectionReader(input, start, info.Size()-start)}) {
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *producer) publish(ctx context.Context, input io.Reader) error {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	queue := make(chan sent, p.spec.MaxOutstanding)
	var failure error
	var collecting sync.WaitGroup
	collecting.Go(func() { failure = p.collect(queue, stopReading) })

	// Once interrupted, Close gives up on what is unfinished, which also unblocks the queue.
	closing, giveUp := parallel.WithGrace(ctx, interruptGrace)
	defer giveUp()
	var closer sync.WaitGroup
	closer.Go(func() {
		<-reading.Done()
		_ = p.publisher.Close(closing) // Its error is some message's result too.
	})
	readErr := p.feed(reading, input, queue)
	stopReading()
	close(queue)
	closer.Wait()
	collecting.Wait()
	if failure != nil && (readErr == nil || p.publisher.Err() != nil) {
		return failure
	}
	return readErr
}

func (p *producer) feed(ctx context.Context, input io.Reader, queue chan<- sent) error {
	for record, err := range p.Format.records(interruptible{ctx, input}) {
		if err != nil {
			return err
		}
		next := sent{number: record.number}
		for i := range record.messages {
			next.bytes += len(record.messages[i].Payload)
		}
		if next.pending, err = p.publisher.Send(ctx, record.messages); err != nil {
			return err
		}
		queue <- next
	}
	return nil
}

// collect gives the first failure if that stopped the publisher. Otherwise it reports each, and gives their count.
func (p *producer) collect(queue <-chan sent, stopReading func()) (failure error) {
	failed := 0
	for next := range queue {
		stored := 0
		for _, result := range next.pending.Wait() {
			if result.Repeat {
				p.repeats++
				p.env.Logger.Debug("dropped as a repeat", "record", next.number)
				continue
			}
			if result.Err == nil {
				stored++
				p.env.Logger.Debug("published", "record", next.number, "id", result.ID)
				continue
			}
			err := fmt.Errorf("%s: %w", p.Format.place(next.number), result.Err)
			if p.spec.FailOnError || errors.Is(err, pipe.ErrNoTopic) {
				failure = cmp.Or(failure, err)
				stopReading()
				continue
			}
			failed++
			p.env.Logger.Error("not published", "error", err)
			fmt.Fprintln(p.Stderr, "pulsub:", err)
		}
		if stored > 0 {
			p.progress.add(stored, next.bytes)
		}
	}
	if failure == nil && failed > 0 {
		return fmt.Errorf("messages that failed: %d", failed)
	}
	return failure
}
