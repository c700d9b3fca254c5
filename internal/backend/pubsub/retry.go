package pubsub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/googleapis/gax-go/v2"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/backend"
)

const (
	dataTimeout = 10 * time.Second
	// Google is known to take most of a minute over some creates.
	googleAdminTimeout   = 60 * time.Second
	endpointAdminTimeout = 15 * time.Second
	// outagePatience rides out a dropped connection, yet reports an outage while the caller still waits.
	outagePatience = 1500 * time.Millisecond
)

// policy says how long one kind of call may take, and what paces it.
type policy struct {
	// timeout covers pacing, every attempt and the pauses between them.
	timeout time.Duration
	pacers  []*rate.Limiter
}

// run makes attempts until one succeeds or no more are worth making.
// Its error is ctx's, or wraps one of the contract's sentinels.
func (p policy) run(ctx context.Context, attempt func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()

	var failingSince time.Time
	pauses := gax.Backoff{Initial: 50 * time.Millisecond, Multiplier: 2}
	for {
		if err := p.pace(bounded); err != nil {
			return classify(ctx, err)
		}
		err := attempt(bounded)
		if err == nil {
			return nil
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		patience := p.patience(err)
		left := patience - time.Since(failingSince)
		pauses.Max = patience / 5
		if left <= 0 || bounded.Err() != nil || gax.Sleep(bounded, min(left, pauses.Pause())) != nil {
			return classify(ctx, err)
		}
	}
}

func (p policy) pace(ctx context.Context) error {
	for _, pacer := range p.pacers {
		if err := pacer.Wait(ctx); err != nil {
			return fmt.Errorf("%w: too many admin calls are waiting their turn at %.0f a minute",
				backend.ErrUnavailable, float64(pacer.Limit())*60)
		}
	}
	return nil
}

// patience is how long after the first failure a call that failed with err is still tried again.
func (p policy) patience(err error) time.Duration {
	if isClassified(err) {
		return 0
	}
	switch code := status.Code(err); {
	case code == codes.ResourceExhausted:
		return p.timeout / 2
	case errors.Is(sentinel(code), backend.ErrUnavailable):
		return outagePatience
	default:
		return 0
	}
}

// serviceError is a gRPC status under one of the contract's sentinels.
type serviceError struct {
	status *status.Status
}

func (e *serviceError) Error() string {
	return fmt.Sprintf("%v: %s: %s", e.Unwrap(), e.status.Code(), e.status.Message())
}

func (e *serviceError) Unwrap() error { return sentinel(e.status.Code()) }

func hasCode(err error, code codes.Code) bool {
	var failure *serviceError
	return errors.As(err, &failure) && failure.status.Code() == code
}

// ignore makes an admin call idempotent: an earlier attempt may have run though its reply was lost.
func ignore(code codes.Code, err error) error {
	if hasCode(err, code) {
		return nil
	}
	return err
}

func classify(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The service can report the caller's deadline a moment before the context does.
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	if isClassified(err) {
		return err
	}
	return &serviceError{status: status.Convert(err)}
}

func isClassified(err error) bool {
	return errors.Is(err, backend.ErrUnavailable) || errors.Is(err, backend.ErrRefused)
}

func sentinel(code codes.Code) error {
	switch code {
	case codes.NotFound:
		return backend.ErrNotFound
	case codes.InvalidArgument, codes.AlreadyExists, codes.FailedPrecondition, codes.OutOfRange,
		codes.PermissionDenied, codes.Unauthenticated, codes.Unimplemented:
		return backend.ErrRefused
	default:
		return backend.ErrUnavailable
	}
}
