package pace_test

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/internal/broker/pace"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line can name another.
	os.Exit(m.Run())
}

type sender struct {
	budget  pace.Budget
	elapsed time.Duration
}

// burst sends as many messages as pass at once, up to 10,000.
func (s *sender) burst(rate policy.Rate, size int) (passed int64) {
	now := func() time.Time { return time.Unix(1_700_000_000, 0).Add(s.elapsed) }
	for ; passed < 10_000 && s.budget.Allows(now, rate); passed++ {
		s.budget.Spend(rate, size)
	}
	return passed
}

func TestAGreedySenderGetsItsRateAndOnePeriodMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		perPeriod, period := rapid.Int64Range(2, 200).Draw(t, "messages"), time.Duration(rapid.IntRange(1, 5).Draw(t, "seconds"))*time.Second
		rate := rapid.SampledFrom([]policy.Rate{
			{Messages: perPeriod, Period: period}, {Bytes: 10 * perPeriod, Period: period},
			{Messages: perPeriod, Bytes: 1 << 30, Period: period}, {Messages: 1 << 30, Bytes: 10 * perPeriod, Period: period},
		}).Draw(t, "rate")
		var s sender
		passed := s.burst(rate, 10)
		require.Equal(t, perPeriod, passed)
		for _, millis := range rapid.SliceOf(rapid.IntRange(0, 500)).Draw(t, "pauses") {
			s.elapsed += time.Duration(millis) * time.Millisecond
			passed += s.burst(rate, 10)
			require.InDelta(t, float64(perPeriod)*(1+s.elapsed.Seconds()/period.Seconds()), passed, 1.001)
		}
		s.elapsed += time.Hour
		require.Equal(t, perPeriod, s.burst(rate, 10), "a pause saves up no more than a period")
	})
}

func TestALargeMessagePassesAndIsPaidOff(t *testing.T) {
	var s sender
	rate := policy.Rate{Bytes: 100, Period: time.Second}
	require.EqualValues(t, 1, s.burst(rate, 1000))
	s.elapsed = 8900 * time.Millisecond
	require.Zero(t, s.burst(rate, 1000))
	s.elapsed = 9100 * time.Millisecond
	require.EqualValues(t, 1, s.burst(rate, 1000))
}

func TestANewRateOwesNothingOfTheOldOne(t *testing.T) {
	var s sender
	require.EqualValues(t, 5000, s.burst(policy.Rate{Messages: 5000, Period: time.Second}, 1))
	require.EqualValues(t, 2, s.burst(policy.Rate{Messages: 2, Period: time.Second}, 1))
	require.EqualValues(t, 10_000, s.burst(policy.Rate{}, 1))
}
