package direct

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/store"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line can name another.
	os.Exit(m.Run())
}

func point(offset int64) store.Point { return store.Point{Offset: offset, Bytes: 10 * offset} }

// The model is a service that has messages before their commit, and whose samples arrive late and in any order.
func TestTheBacklogIsNeverUnderstated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var g gauge
		var stored, committed, acked int64
		var samples []backend.Sample
		clock := time.Unix(1, 0)
		now := func() time.Time { clock = clock.Add(time.Second); return clock }
		t.Repeat(map[string]func(*rapid.T){
			"publish":     func(t *rapid.T) { stored += rapid.Int64Range(1, 5).Draw(t, "count") },
			"commit":      func(*rapid.T) { committed = stored },
			"acknowledge": func(t *rapid.T) { acked = rapid.Int64Range(acked, stored).Draw(t, "to") },
			"measure":     func(*rapid.T) { samples = append(samples, backend.Sample{At: now(), Messages: stored - acked}) },
			"poll": func(t *rapid.T) {
				if g.note(now(), point(committed)); len(samples) > 0 {
					g.take(rapid.SampledFrom(samples).Draw(t, "sample"), 0)
				}
			},
			"seek": func(t *rapid.T) {
				acked = rapid.Int64Range(0, committed).Draw(t, "to")
				g.mark = point(acked)
				g.forget()
			},
			"": func(t *rapid.T) {
				messages, _ := g.backlog(point(committed))
				require.GreaterOrEqual(t, messages, committed-acked)
				require.LessOrEqual(t, g.mark.Offset, acked)
			},
		})
	})
}

func TestTheBacklogIsTheSamplePlusWhatCameSince(t *testing.T) {
	var g gauge
	start := time.Unix(1000, 0)
	g.note(start, point(10))
	require.False(t, g.take(backend.Sample{At: start.Add(time.Minute), Messages: 4}, time.Minute), "it may predate the checkpoint")
	require.True(t, g.take(backend.Sample{At: start.Add(2 * time.Minute), Messages: 4}, time.Minute))
	messages, bytes := g.backlog(point(13))
	require.Equal(t, []int64{7, 70}, []int64{messages, bytes})
}
