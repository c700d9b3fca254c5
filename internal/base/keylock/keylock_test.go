package keylock

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWaitersTakeTurnsAndLeaveNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Locks[string]
		unlock, free := locks.TryLock("a")
		require.True(t, free)
		_, free = locks.TryLock("a")
		require.False(t, free)
		unlockOther, free := locks.TryLock("b")
		require.True(t, free)
		unlockOther()

		var order []int
		var waiters sync.WaitGroup
		for i := range 5 {
			waiters.Go(func() {
				if unlock, err := locks.Lock(t.Context(), "a"); assert.NoError(t, err) {
					order = append(order, i)
					unlock()
				}
			})
			synctest.Wait()
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := locks.Lock(impatient, "a")
		require.ErrorIs(t, err, context.DeadlineExceeded)

		unlock()
		waiters.Wait()
		require.Equal(t, []int{0, 1, 2, 3, 4}, order)
		require.Empty(t, locks.locks)
	})
}
