package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	attempts   = 3
	firstPause = 200 * time.Millisecond
	// maxOutages ends a run against a server that is down, yet lets a few broken topics be reported and passed over.
	maxOutages = 20
)

// retry repeats a call while the server is unavailable.
func retry(ctx context.Context, call func() error) error {
	for attempt := 1; ; attempt++ {
		err := call()
		if attempt == attempts || !pulsar.IsRefusal(err, pulsar.Unavailable, pulsar.Internal) {
			return err
		}
		// No jitter: with so few attempts it could spend them all in an instant.
		if err := gax.Sleep(ctx, firstPause<<(attempt-1)); err != nil {
			return err
		}
	}
}

// server reads the source or the target.
type server struct{ *client.Reader }

// get decodes JSON, except into a *[]byte. It leaves into alone if the reply is empty.
func (s server) get(ctx context.Context, path string, into any) error {
	err := retry(ctx, func() error {
		body, err := s.Get(ctx, path)
		if err != nil || len(body) == 0 {
			return err
		}
		if raw, wantsRaw := into.(*[]byte); wantsRaw {
			*raw = body
			return nil
		}
		return json.Unmarshal(body, into)
	})
	if err != nil {
		return fmt.Errorf("GET %s: %w", path, err)
	}
	return nil
}

// getIfAny also takes the answers of a server that lacks the route, or has the feature switched off.
func (s server) getIfAny(ctx context.Context, path string, into any) error {
	if err := s.get(ctx, path, into); !pulsar.IsRefusal(err, pulsar.NotFound, pulsar.NotAllowed, pulsar.Unsupported) {
		return err
	}
	return nil
}

// each works on the items with bounded concurrency, shows progress, and stops at the first error.
func each[T any](ctx context.Context, r *run, phase string, items []T, work func(context.Context, T) error) error {
	var counting sync.Mutex
	done := 0
	err := parallel.CancelOnError(ctx, r.Concurrency, items, func(ctx context.Context, item T) error {
		if err := work(ctx, item); err != nil {
			return err
		}
		counting.Lock()
		defer counting.Unlock()
		done++
		r.Progress(phase, done, len(items))
		return nil
	})
	return cmp.Or(err, ctx.Err())
}

// passOver reports an error that concerns one name, and gives nil if the run should go on with the others.
func (r *run) passOver(ctx context.Context, c check, name string, err error) error {
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	r.note(c, name, "%v", err)
	if pulsar.IsRefusal(err, pulsar.Unavailable, pulsar.Internal) && r.outages.Add(1) >= maxOutages {
		return fmt.Errorf("gave up after %d calls found a server unavailable: %w", maxOutages, err)
	}
	return nil
}
