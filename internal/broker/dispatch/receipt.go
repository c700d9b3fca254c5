package dispatch

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

var errStaleReceipt = pulsar.Refuse(pulsar.Conflict,
	"The receipt is stale: it has been settled, its deadline has passed, or the topic has been loaded again. Messages that were not committed come again")

// receipt stands for the messages of one receive that its caller has neither committed nor given back.
type receipt struct {
	consumer *shownClient
	out      map[pulsar.MessageID]*message
	period   time.Duration
	deadline time.Time
	// extended holds the deadlines of messages that were extended on their own.
	extended map[pulsar.MessageID]time.Time
}

// Commit acknowledges messages, and returns once that is durable.
func (s *Subscription) Commit(selection pulsar.Selection) error {
	outcome := make(chan error, 1)
	err := s.withSelection(selection, func(now time.Time, r *receipt, ids []pulsar.MessageID) {
		messages := s.release(selection.Receipt, r, ids)
		var writes store.Writes
		for f, part := range byFeed(messages) {
			f.traffic.acked(now, len(part))
			r.consumer.trafficOf(f).acked(now, len(part))
			f.settle(now, part, &writes)
		}
		s.store(writes, messages, outcome)
	})
	if err != nil || isEmpty(selection) {
		return err
	}
	return <-outcome
}

// store makes settled messages durable, and only then has the backend forget them.
func (s *Subscription) store(writes store.Writes, settled []*message, outcome chan<- error) {
	s.env.Journal.Write(writes, func(err error) {
		if err == nil {
			s.mu.Lock()
			for _, m := range settled {
				m.feed.forget(m)
			}
			s.announce()
			s.mu.Unlock()
		}
		outcome <- err
	})
}

// Rollback gives messages back. They are the next of their partitions to be delivered.
func (s *Subscription) Rollback(selection pulsar.Selection) error {
	return s.withSelection(selection, func(now time.Time, r *receipt, ids []pulsar.MessageID) {
		s.redeliver(now, selection.Receipt, r, ids)
	})
}

// Extend moves the messages' deadline to period from now. Zero stands for the period of their receive.
func (s *Subscription) Extend(selection pulsar.Selection, period time.Duration) error {
	return s.withSelection(selection, func(now time.Time, r *receipt, ids []pulsar.MessageID) {
		deadline := now.Add(cmp.Or(period, r.period))
		if len(ids) == len(r.out) {
			r.deadline, r.extended = deadline, nil
			return
		}
		if r.extended == nil {
			r.extended = map[pulsar.MessageID]time.Time{}
		}
		for _, id := range ids {
			r.extended[id] = deadline
		}
	})
}

// withSelection calls act, under the lock, if the selection names messages and all of them are out under its receipt.
func (s *Subscription) withSelection(selection pulsar.Selection, act func(time.Time, *receipt, []pulsar.MessageID)) error {
	if selection.Receipt == EmptyReceipt && isEmpty(selection) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	r := s.receipts[selection.Receipt]
	if r != nil {
		s.expire(now, selection.Receipt, r)
	}
	if r == nil || len(r.out) == 0 {
		return errStaleReceipt
	}
	named := r.out
	if selection.IDs != nil {
		named = make(map[pulsar.MessageID]*message, len(selection.IDs))
		for _, id := range selection.IDs {
			if named[id] = r.out[id]; named[id] == nil {
				return pulsar.Refuse(pulsar.Conflict, "Message %s is not outstanding under this receipt; nothing was changed", id)
			}
		}
	}
	s.lastUsed, r.consumer.lastSeen = now, now
	if len(named) > 0 {
		act(now, r, slices.Collect(maps.Keys(named)))
	}
	return nil
}

// release takes messages off a receipt, in the order of their delivery, and ends it with the last.
func (s *Subscription) release(token string, r *receipt, ids []pulsar.MessageID) []*message {
	messages := make([]*message, len(ids))
	for i, id := range ids {
		messages[i] = r.out[id]
		messages[i].feed.lent--
		r.consumer.lent--
		delete(r.out, id)
		delete(r.extended, id)
	}
	if len(r.out) == 0 {
		delete(s.receipts, token)
		r.consumer.receipts--
	}
	slices.SortFunc(messages, byOrder)
	return messages
}

func (s *Subscription) redeliver(now time.Time, token string, r *receipt, ids []pulsar.MessageID) {
	for _, id := range ids {
		r.out[id].redeliveries++
	}
	s.takeBack(now, token, r, ids)
}

func (s *Subscription) takeBack(now time.Time, token string, r *receipt, ids []pulsar.MessageID) {
	messages := s.release(token, r, ids)
	for f, part := range byFeed(messages) {
		f.traffic.returned(now, len(part))
		r.consumer.trafficOf(f).returned(now, len(part))
	}
	s.giveBack(messages)
}

// takeFromReceipts takes back the messages that match, whoever holds them. A commit can no longer name them.
func (s *Subscription) takeFromReceipts(match func(*message) bool) {
	for token, r := range s.receipts {
		var ids []pulsar.MessageID
		for id, m := range r.out {
			if match(m) {
				ids = append(ids, id)
			}
		}
		if len(ids) > 0 {
			s.takeBack(time.Now(), token, r, ids)
		}
	}
}

func (s *Subscription) expireReceipts(now time.Time) {
	for token, r := range s.receipts {
		s.expire(now, token, r)
	}
}

// expire gives back the messages whose deadline has passed.
func (s *Subscription) expire(now time.Time, token string, r *receipt) {
	if now.Before(r.deadline) && len(r.extended) == 0 {
		return
	}
	var overdue []pulsar.MessageID
	for id := range r.out {
		deadline, extended := r.extended[id]
		if !extended {
			deadline = r.deadline
		}
		if !now.Before(deadline) {
			overdue = append(overdue, id)
		}
	}
	if len(overdue) > 0 {
		s.redeliver(now, token, r, overdue)
	}
}

func isEmpty(selection pulsar.Selection) bool {
	return len(selection.IDs) == 0 && (selection.IDs != nil || selection.Receipt == EmptyReceipt)
}

// HasReceipts tells whether messages are out that their receiver can still commit.
func (s *Subscription) HasReceipts() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.receipts) > 0
}
