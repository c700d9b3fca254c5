package stats_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/internal/pulsar/stats"
)

func TestMeterMatchesAListOfEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type event struct {
			at              time.Time
			messages, bytes int64
		}
		var events []event
		var meter stats.Meter
		now := time.Unix(1_700_000_000, 0)
		t.Repeat(map[string]func(*rapid.T){
			"wait": func(t *rapid.T) {
				now = now.Add(time.Duration(rapid.IntRange(0, 50).Draw(t, "quarters")) * time.Second / 4)
			},
			"add": func(t *rapid.T) {
				e := event{now, rapid.Int64Range(1, 1000).Draw(t, "messages"), rapid.Int64Range(0, 1<<20).Draw(t, "bytes")}
				events = append(events, e)
				meter.Add(now, e.messages, e.bytes)
			},
			"": func(t *rapid.T) {
				since := now.Truncate(time.Second).Add(time.Second - stats.RateWindow)
				var all, recent event
				for _, e := range events {
					all.messages, all.bytes = all.messages+e.messages, all.bytes+e.bytes
					if !e.at.Before(since) {
						recent.messages, recent.bytes = recent.messages+e.messages, recent.bytes+e.bytes
					}
				}
				require.Equal(t, all, event{messages: meter.Messages, bytes: meter.Bytes})
				messages, bytes := meter.Rates(now)
				require.InDelta(t, float64(recent.messages)/now.Sub(since).Seconds(), float64(messages), 1e-6)
				require.InDelta(t, float64(recent.bytes)/now.Sub(since).Seconds(), float64(bytes), 1e-6)
				if recent.messages == 0 {
					recent = all
				}
				require.InDelta(t, float64(recent.bytes)/float64(max(recent.messages, 1)), float64(meter.AverageSize(now)), 1e-6)
			},
		})
	})
}

func TestFloatsAreWrittenAsJavaWritesThem(t *testing.T) {
	for value, want := range map[stats.Float]string{0: "0.0", 3: "3.0", 0.25: "0.25"} {
		text, err := value.MarshalJSON()
		require.NoError(t, err)
		require.Equal(t, want, string(text))
	}
}
