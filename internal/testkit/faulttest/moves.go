package faulttest

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/pulsub/pulsub/internal/admin/move"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/store"
)

// faultsPerMove divides a round into stretches. Each has a topic that takes its traffic, and leaves Lite meanwhile.
const faultsPerMove = 60

func (r *run) moveCount() int { return 1 + r.Faults/faultsPerMove }

func movingTopic(index int) string { return fmt.Sprint(liteNamespace, "/moving-", index) }

// moving gives the topic of the present stretch, and how much of that has passed.
func (r *run) moving() (topic string, passed float64) {
	progress := r.faultShare() * float64(r.moveCount())
	index := min(int(progress), r.moveCount()-1)
	return movingTopic(index), progress - float64(index)
}

func moveRequest(topic string) map[string]string {
	return map[string]string{"topic": fullName(topic), "cluster": "standalone"}
}

// mover gives the step of the client that begins each move, once its topic has a past to copy.
func (c *client) mover() func() {
	begun := map[string]bool{}
	return func() {
		if topic, passed := c.moving(); passed > 0.3 && !begun[topic] {
			op := &Op{Kind: Move, Topic: topic}
			// Either refusal can follow a request that was in doubt: the move is under way, or done.
			status := c.do(op, request{
				method: http.MethodPost, path: pulsubtest.Moves, body: moveRequest(topic), refusals: []int{http.StatusConflict, http.StatusPreconditionFailed},
			})
			begun[topic] = status == http.StatusAccepted || status == http.StatusConflict || status == http.StatusPreconditionFailed
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// finishMoves waits for every move, and deletes what it has left on Lite.
func (r *run) finishMoves() {
	c := r.newClient()
	for index := range r.moveCount() {
		topic := movingTopic(index)
		r.step(&Op{Kind: FinishMove, Topic: topic}, func() error { return persist(func() error { return c.finishMove(topic) }) })
	}
}

func (c *client) finishMove(topic string) error {
	var moves []move.Status
	if err := c.get(pulsubtest.Moves+"?topic="+url.QueryEscape(fullName(topic)), &moves); err != nil {
		return err
	}
	switch {
	case len(moves) == 0:
		return errors.Join(errors.New("its move has not begun"), c.call(http.MethodPost, pulsubtest.Moves, moveRequest(topic), nil))
	case len(moves) > 1 || moves[0].State != store.MoveDone:
		return fmt.Errorf("of %d moves, the last is %s: %s", len(moves), moves[0].State, moves[0].Reason)
	}
	return c.call(http.MethodDelete, fmt.Sprint(pulsubtest.Moves, "/", moves[0].ID, "/source?force=true"), nil, nil)
}
