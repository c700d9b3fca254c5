package faulttest

import (
	"slices"
	"time"
)

func (t *topicHistory) checkSubscription(name string) {
	drained := t.isDrained(name)
	if !drained {
		why := "nothing read it to its end"
		for _, op := range t.on(name, Drain) {
			why = op.Note
		}
		t.found(Stuck, "%s %s: %s", t.name, name, why)
	}
	if slices.Contains(SocketSubscriptions, name) {
		t.checkSockets(name, drained)
		return
	}
	resets := t.on(name, Reset)
	t.checkCommits(name, resets)

	lastSeen := map[Position]time.Duration{}
	for _, op := range t.on(name, Receive) {
		t.Delivered += len(op.Messages)
		for _, m := range op.Messages {
			if _, again := lastSeen[m.At]; again && name != Replay {
				t.DeliveredAgain++
			}
			lastSeen[m.At] = max(lastSeen[m.At], op.End)
		}
	}
	switch {
	case !drained:
	case name == Replay:
		t.checkResets(resets, lastSeen)
	default:
		for at := range t.stored {
			if _, seen := lastSeen[at]; !seen {
				t.found(Undelivered, "%s %s never came to %s", t.name, at, name)
			}
		}
	}
}

// checkCommits lets a message come again after its commit only if a reset may lie between them.
func (t *topicHistory) checkCommits(name string, resets []*Op) {
	commits := map[Position]*Op{}
	for _, op := range t.on(name, Commit) {
		for _, m := range op.Messages {
			if first := commits[m.At]; op.Outcome == OK && (first == nil || op.End < first.End) {
				commits[m.At] = op
			}
		}
	}
	for _, op := range t.on(name, Receive) {
		excused := map[*Op]bool{}
		for _, m := range op.Messages {
			commit := commits[m.At]
			if commit == nil || commit.End >= op.Begin || excused[commit] {
				continue
			}
			excused[commit] = slices.ContainsFunc(resets, func(reset *Op) bool { return reset.mayActBetween(commit.Begin, op.End) })
			if !excused[commit] {
				t.found(Resurrected, "%s %s, committed on %s at %s, came at %s", t.name, m.At, name, commit.End, op.End)
			}
		}
	}
}

// checkResets wants again what was published between a reset's target and the reset. The workload waits for those
// before it resets again, so that no later reset excuses them.
func (t *topicHistory) checkResets(resets []*Op, lastSeen map[Position]time.Duration) {
	publishes := only(t.ops, Publish)
	for _, reset := range resets {
		if reset.Outcome != OK {
			continue
		}
		for _, m := range owedBy(reset, publishes) {
			if t.Replayed++; lastSeen[m.At] < reset.Begin {
				t.found(NotReplayed, "%s %s, after the reset at %s", t.name, m.At, reset.Begin)
			}
		}
	}
}

// clockSlack covers publish times being whole milliseconds of the wall clock.
const clockSlack = 50 * time.Millisecond

func owedBy(reset *Op, ops []*Op) (owed []Message) {
	for _, op := range ops {
		if op.Kind != Publish || op.Topic != reset.Topic || op.Begin < reset.To+clockSlack || op.End >= reset.Begin {
			continue
		}
		for _, m := range op.Messages {
			if m.isAcknowledged() {
				owed = append(owed, m)
			}
		}
	}
	return owed
}
