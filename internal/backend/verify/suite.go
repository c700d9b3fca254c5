package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/base/parallel"
)

// checksAtOnceOnLite keeps the checks within the 16 partitions that a zone allows by default, and leaves some over.
const checksAtOnceOnLite = 4

// suite prints results as they come, and sums them up.
type suite struct {
	out    io.Writer
	onLite bool

	mu             sync.Mutex
	passed, failed int
	unavailable    bool
	denied         []string
	left           []Leftover
}

// Run makes every check and prints each result. Its error is ctx's if that ended first, and wraps
// backend.ErrUnavailable if a check met an outage.
func Run(ctx context.Context, b backend.Backend, options Options, out io.Writer) error {
	s := &suite{out: out, onLite: b.Offsets() != nil}
	run := func(check Check) {
		began := time.Now()
		result := check.Run(ctx, b, options)
		s.record(check, result, time.Since(began), ctx.Err() != nil)
	}
	// The first runs alone: with no permission to delete, each of the others would leave resources behind.
	checks := Checks(b)
	if run(checks[0]); s.passed == 1 && ctx.Err() == nil {
		width := len(checks)
		if s.onLite {
			width = checksAtOnceOnLite
		}
		_ = parallel.All(width, checks[1:], func(check Check) error { run(check); return nil }) // Results are recorded, not returned.
	}
	s.summarize(len(checks))
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case s.unavailable:
		return fmt.Errorf("%w: try again", backend.ErrUnavailable)
	case s.failed > 0:
		return fmt.Errorf("%d of %d checks failed", s.failed, len(checks))
	case len(s.left) > 0:
		return errors.New("the checks passed, but left resources behind")
	}
	return nil
}

func (s *suite) record(check Check, result Result, took time.Duration, interrupted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.denied = append(s.denied, result.Denied...)
	s.left = append(s.left, result.Left...)
	switch {
	case result.Err == nil:
		s.passed++
		fmt.Fprintf(s.out, "ok    %s (%.1f s)\n", check.Name, took.Seconds())
	case !interrupted:
		s.failed++
		s.unavailable = s.unavailable || errors.Is(result.Err, backend.ErrUnavailable)
		fmt.Fprintf(s.out, "FAIL  %s\n      %s\n", check.Name, strings.ReplaceAll(result.Err.Error(), "\n", "\n      "))
	}
}

func (s *suite) summarize(checks int) {
	fmt.Fprintf(s.out, "\n%d passed, %d failed, %d not made\n", s.passed, s.failed, checks-s.passed-s.failed)
	role, hint := "roles/pubsub.editor has those of Pub/Sub", "they have the label pulsub-installation="+Installation
	if s.onLite {
		role, hint = "roles/pubsublite.editor has them all", "Lite bills a topic by the hour"
	}
	if slices.Sort(s.denied); len(s.denied) > 0 {
		fmt.Fprintf(s.out, "\nMissing IAM permissions (%s):\n  %s\n", role, strings.Join(slices.Compact(s.denied), "\n  "))
	}
	if len(s.left) > 0 {
		fmt.Fprintf(s.out, "\nCould not remove these. Delete them yourself; %s:\n", hint)
	}
	for _, left := range s.left {
		fmt.Fprintf(s.out, "  %s\n    %v\n", left.Path, left.Err)
	}
}
