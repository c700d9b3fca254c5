package batch_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/base/batch"
)

func TestCallersDuringAFlushShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started, outcomes := make(chan []int), make(chan error)
		runner := batch.NewRunner(func(items *[]int) error { started <- *items; return <-outcomes })
		add := func(item int) *batch.Round[[]int] {
			return runner.Add(func(items *[]int) { *items = append(*items, item) })
		}

		first := add(1)
		require.Equal(t, []int{1}, <-started)
		second, third := add(2), add(3)
		outcomes <- nil
		require.NoError(t, first.Wait(t.Context()))

		require.Equal(t, []int{2, 3}, <-started)
		failure := errors.New("the flush failed")
		outcomes <- failure
		require.ErrorIs(t, second.Wait(t.Context()), failure)
		require.ErrorIs(t, third.Wait(t.Context()), failure)
	})
}

func TestDrainWaitsForAFlushWhoseCallerHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish, drained := make(chan error), make(chan bool, 1)
		runner := batch.NewRunner(func(*struct{}) error { return <-finish })
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, runner.Add(nil).Wait(gone), context.Canceled)

		go func() { runner.Drain(); drained <- true }()
		synctest.Wait()
		require.Empty(t, drained)
		finish <- nil
		<-drained
	})
}
