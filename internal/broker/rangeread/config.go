package rangeread

import (
	"cmp"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/pulsub/pulsub/store"
)

// Config sets up a Pool. A limit that is zero takes its default.
type Config struct {
	Store *store.Store
	// Logger is slog's default if nil.
	Logger *slog.Logger

	// CacheBytes bounds the memory of the latest messages of all partitions: 16 MiB.
	CacheBytes int
	// MaxSubscriptions bounds the private subscriptions: 128. A Spark query that reads a backlog needs one a partition.
	MaxSubscriptions int
	// WindowBytes is how far each of them reads ahead: 1 MiB, a second of a partition's throughput.
	WindowBytes int
	// SeeksPerMinute bounds the seeks in any minute: 600, a tenth of Google's quota of admin calls.
	SeeksPerMinute int
	// Timeout ends a read: 20 s, before most clients give up.
	Timeout time.Duration
	// Patience is the first wait for a message that later ones have overtaken: 2 s.
	Patience time.Duration
	// IdleAfter is how long a private subscription outlasts its last read: 3 minutes.
	IdleAfter time.Duration
	// AbandonAfter is how long one outlasts a replica that has died: 5 minutes.
	AbandonAfter time.Duration
}

func (c Config) withDefaults() Config {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.CacheBytes = cmp.Or(c.CacheBytes, 16<<20)
	c.MaxSubscriptions = cmp.Or(c.MaxSubscriptions, 128)
	c.WindowBytes = cmp.Or(c.WindowBytes, 1<<20)
	c.SeeksPerMinute = cmp.Or(c.SeeksPerMinute, 600)
	c.Timeout = cmp.Or(c.Timeout, 20*time.Second)
	c.Patience = cmp.Or(c.Patience, 2*time.Second)
	c.IdleAfter = cmp.Or(c.IdleAfter, 3*time.Minute)
	c.AbandonAfter = cmp.Or(c.AbandonAfter, 5*time.Minute)
	return c
}

// seekLimiter allows a tenth of a minute's seeks at once, and spreads the rest.
func seekLimiter(perMinute int) *rate.Limiter {
	burst := max(perMinute/10, 1)
	return rate.NewLimiter(rate.Limit(max(perMinute-burst, 1))/60, burst)
}
