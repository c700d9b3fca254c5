package storage

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/status"
)

const (
	// A group closes at either bound, which keeps one commit short. As many writes again may queue.
	maxGroupWrites = 1024
	maxGroupBytes  = 8 << 20
	// heartbeat is how soon an idle Conn notices that it has lost Postgres, and so its lock.
	heartbeat = time.Second
)

// Group is one transaction, shared by all the writes that were waiting when it began.
type Group struct {
	batch     pgx.Batch
	bytes     int
	committed []func()
}

// Exec adds a statement. If it fails the connection ends, so validate first.
func (g *Group) Exec(sql string, args ...any) {
	g.batch.Queue(sql, args...)
	for _, arg := range args {
		if b, ok := arg.([]byte); ok {
			g.bytes += len(b)
		}
	}
}

// OnCommit runs fn on the writer's goroutine once the group is durable, before any caller is answered.
func (g *Group) OnCommit(fn func()) { g.committed = append(g.committed, fn) }

type write struct {
	ctx     context.Context
	stage   func(*Group) error
	refusal error
	done    chan struct{}
}

// Write runs stage on the writer's goroutine, and returns its error once the group is durable.
//
// Stages run one at a time and must not block. Each sees the memory that the earlier ones left, and
// may change it at once: if the commit fails, that memory is dropped with the connection. A stage that
// returns an error must have changed nothing. If ctx or the connection ends, the outcome is unknown.
func (c *Conn) Write(ctx context.Context, stage func(*Group) error) error {
	w := &write{ctx: ctx, stage: stage, done: make(chan struct{})}
	for queue := c.queue; ; queue = nil {
		select {
		case queue <- w:
		case <-w.done:
			return w.refusal
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		case <-c.Done():
			return c.Err()
		}
	}
}

func (c *Conn) writeLoop() {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for c.ctx.Err() == nil {
		var err error
		select {
		case first := <-c.queue:
			err = c.commitGroup(first)
		case <-beat.C:
			err = c.withTimeout(c.pg.Ping)
		case <-c.Done():
		}
		if err != nil {
			c.end(err)
		}
	}
}

func (c *Conn) commitGroup(first *write) error {
	var g Group
	writes := c.stageWaiting(&g, first)
	if g.batch.Len() > 0 {
		// A batch is one implicit transaction and one round trip.
		err := c.withTimeout(func(ctx context.Context) error { return c.pg.SendBatch(ctx, &g.batch).Close() })
		if err != nil {
			return err
		}
	}
	for _, fn := range g.committed {
		fn()
	}
	for _, w := range writes {
		close(w.done)
	}
	return nil
}

func (c *Conn) stageWaiting(g *Group, w *write) (staged []*write) {
	for {
		if w.ctx.Err() == nil {
			w.refusal = w.stage(g)
			staged = append(staged, w)
		}
		if len(staged) >= maxGroupWrites || g.bytes >= maxGroupBytes {
			return staged
		}
		select {
		case w = <-c.queue:
		default:
			return staged
		}
	}
}

func (c *Conn) withTimeout(fn func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(c.ctx, queryTimeout)
	defer cancel()
	return fn(ctx)
}
