package rest

import (
	"encoding/json"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestOnlyNestingCountsAsDepth(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		depth := rapid.IntRange(MaxDepth-2, MaxDepth+2).Draw(t, "depth")
		text := rapid.StringOf(rapid.SampledFrom([]rune(`[]{}"\a`))).Draw(t, "text")
		var value any = text
		for level := range depth {
			if level%2 == 0 {
				value = []any{text, value}
			} else {
				value = map[string]any{text: value}
			}
		}
		body, err := json.Marshal(value)
		require.NoError(t, err)
		require.Equal(t, depth > MaxDepth, isTooDeep(body))
	})
}

// unreadReply is a client that takes its reply only when it is told to.
type unreadReply struct {
	*httptest.ResponseRecorder
	writing, read chan struct{}
	deadline      time.Time
}

func (r *unreadReply) SetWriteDeadline(deadline time.Time) error {
	r.deadline = deadline
	return nil
}

func (r *unreadReply) Write(body []byte) (int, error) {
	close(r.writing)
	<-r.read
	return len(body), nil
}

// It is not parallel, since the count of unsent bytes is the process's.
func TestOnlyRepliesPastTheBoundOnUnreadOnesAreHurried(t *testing.T) {
	body := make([]byte, maxUnsent/16)
	for range 2 {
		var writing sync.WaitGroup
		read := make(chan struct{})
		for number := 1; number <= 18; number++ {
			reply := &unreadReply{ResponseRecorder: httptest.NewRecorder(), writing: make(chan struct{}), read: read}
			writing.Go(func() { writeLarge(reply, body) })
			<-reply.writing
			assert.Equal(t, number > 16, !reply.deadline.IsZero(), "reply %d has a deadline", number)
		}
		close(read)
		writing.Wait()
	}
}
