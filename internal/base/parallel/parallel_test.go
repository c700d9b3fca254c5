package parallel_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/base/parallel"
)

func TestWhatAFailureDoesToTheOtherCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure, items := errors.New("failed"), []int{0, 1, 2}
		var outcomes [3]string
		call := func(ctx context.Context, item int) error {
			select {
			case <-ctx.Done():
				outcomes[item] = "cancelled"
			case <-time.After(time.Duration(1+item) * time.Second):
				outcomes[item] = "finished"
			}
			return map[int]error{0: failure}[item]
		}
		check := func(err error, want ...string) {
			require.Equal(t, failure, err)
			require.Equal(t, want, outcomes[:])
			clear(outcomes[:])
		}
		check(parallel.All(2, items, func(item int) error { return call(t.Context(), item) }), "finished", "finished", "finished")
		check(parallel.CancelOnError(t.Context(), 2, items, call), "finished", "cancelled", "")
		check(parallel.StopOnError(t.Context(), 2, items, call), "finished", "finished", "")
	})
}
