// Package backendtest checks a backend.Backend against its contract.
//
// The checks allow whatever Google may do: duplicates, slow calls, late seeks and early redelivery. They
// use resources with fresh ids, and delete them, so they are safe in a project that holds others.
package backendtest

import (
	"cmp"
	"testing"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
)

// Installation is the installation in whose name the checks make their ids.
const Installation = "7e577e577e577e57"

// Options describe the service under test.
type Options struct {
	// Patience bounds the wait for something that must happen. The default is 30 s.
	Patience time.Duration
	// Quiet is how long a stream is watched for something that must not come. The default is 300 ms.
	Quiet time.Duration
	// ClockSkew bounds the difference between this machine's clock and the service's. The default is 20 ms.
	ClockSkew time.Duration
	// Redelivers allows a message to come again though it is acknowledged, leased or before a seek.
	// The checks then ask only that it stops coming in the end.
	Redelivers bool
	// StartsInThePast allows a new subscription to get what the topic retains, as on Google's emulator.
	StartsInThePast bool
}

// Run makes every check on b, in parallel subtests. Close b in a cleanup of t, not before.
func Run(t *testing.T, b backend.Backend, options Options) {
	options.Patience = cmp.Or(options.Patience, 30*time.Second)
	options.Quiet = cmp.Or(options.Quiet, 300*time.Millisecond)
	options.ClockSkew = cmp.Or(options.ClockSkew, 20*time.Millisecond)
	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(&fixture{Backend: b, Options: options, t: t, ctx: t.Context()})
		})
	}
}

var checks = map[string]func(*fixture){
	"the service answers a ping":                          checkPing,
	"admin calls are idempotent":                          checkIdempotence,
	"what is missing is not found":                        checkNotFound,
	"a cancelled context is passed through":               checkCancellation,
	"a subscription outlives its topic":                   checkTopicDeletion,
	"a subscription starts now":                           checkStartsNow,
	"each subscription gets everything in order":          checkOrder,
	"odd messages arrive as they were sent":               checkRoundTrip,
	"the largest message arrives":                         checkLargeMessage,
	"any number of deliveries can be acknowledged":        checkAck,
	"a new stream takes over from a closed one":           checkReopen,
	"a delivery that is handed back comes again":          checkHandBack,
	"a lease runs out unless it is extended":              checkExtend,
	"a seek back revives acknowledged messages":           checkSeekBack,
	"a seek reaches back before the subscription existed": checkSeekBeforeCreation,
	"a seek forward acknowledges earlier messages":        checkSeekForward,
}
