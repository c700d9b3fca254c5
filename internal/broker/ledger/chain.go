package ledger

import (
	"sync"
	"sync/atomic"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// ErrAfterFailure fails the appends behind a failed one of their chain.
var ErrAfterFailure = pulsar.Refuse(pulsar.Unavailable, "An earlier message of this producer has failed, so this one was not stored: send both again")

// Chain links one producer's appends: after one has failed, no later one is stored in that partition. Otherwise a resend
// would come out of order, and under deduplication look like a repeat. The zero Chain is ready, and nil links nothing.
type Chain struct {
	links atomic.Int64
	// failed has the number of the first link that failed, for each *Log, whose lock orders the writes.
	failed sync.Map
}

// link is an append's place in its chain.
type link struct {
	chain  *Chain
	number int64
}

func (c *Chain) next() link {
	if c == nil {
		return link{}
	}
	return link{chain: c, number: c.links.Add(1)}
}

// followsFailure and breakChain need the log's lock.
func (a *Append) followsFailure() bool {
	if a.link.chain == nil {
		return false
	}
	stored, _ := a.link.chain.failed.Load(a.log)
	first, failed := stored.(int64)
	return failed && first < a.link.number
}

func (a *Append) breakChain() {
	if a.link.chain != nil && !a.followsFailure() {
		a.link.chain.failed.Store(a.log, a.link.number)
	}
}
