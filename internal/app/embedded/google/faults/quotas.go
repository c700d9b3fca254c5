package faults

import (
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	litePrefix = "lite."
	// LitePublishBatch names each batch on a Lite publish stream, as "lite.Publish" names its opening.
	LitePublishBatch = litePrefix + "PublishBatch"
	// LiteCommit names each commit on a Lite cursor stream.
	LiteCommit = litePrefix + "Commit"

	callsPerMinute = 600
)

// QuotaClass is a kind of Lite call of which Google allows 600 a minute.
type QuotaClass int

// Lite's request quotas.
const (
	LiteAdminReads QuotaClass = iota
	LiteAdminWrites
	LiteMessageStats
	LiteHeadCursor
	quotaClasses
)

func (c QuotaClass) String() string {
	return [...]string{"admin read", "admin write", "message stats", "head cursor"}[c]
}

func quotaClassOf(method string) (class QuotaClass, limited bool) {
	verb, isLite := strings.CutPrefix(method, litePrefix)
	switch {
	case !isLite:
		return 0, false
	case verb == "ComputeHeadCursor":
		return LiteHeadCursor, true
	case strings.HasPrefix(verb, "Compute"):
		return LiteMessageStats, true
	case strings.HasPrefix(verb, "Get"), strings.HasPrefix(verb, "List"):
		return LiteAdminReads, true
	}
	return LiteAdminWrites, isAdmin(verb) || verb == "CommitCursor"
}

// quota is a sliding window: a ring of the times of the latest calls that it let through.
type quota struct {
	calls    int
	admitted [callsPerMinute]time.Time
	oldest   int
}

// Calls is how many calls of the class have arrived since the start, those over the quota included.
func (f *Faults) Calls(class QuotaClass) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.quotas[class].calls
}

func (f *Faults) charge(class QuotaClass, now time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	q := &f.quotas[class]
	q.calls++
	if !f.switches.LiteQuotas {
		return nil
	}
	if now.Sub(q.admitted[q.oldest]) < time.Minute {
		return status.Errorf(codes.ResourceExhausted, "quota exceeded: Lite allows %d %v requests a minute", callsPerMinute, class)
	}
	q.admitted[q.oldest] = now
	q.oldest = (q.oldest + 1) % callsPerMinute
	return nil
}
