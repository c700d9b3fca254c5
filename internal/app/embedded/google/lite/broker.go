package lite

import (
	"context"
	"sync"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/protobuf/proto"

	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

// broker is the service's memory during one database connection.
type broker struct {
	host.Config
	db            *storage.Conn
	now           func() time.Time
	reservations  *catalog[*pb.Reservation]
	topics        *catalog[*topic]
	subscriptions *catalog[*subscription]
	operations    *catalog[*longrunningpb.Operation]
	// logs has every partition with a row, by id, those of deleted topics too.
	logs sync.Map
	tail tailCache

	// admin is held from the checks of a change to a resource until that is committed.
	admin sync.Mutex
}

func newBroker(db *storage.Conn, config host.Config, now func() time.Time) *broker {
	return &broker{
		Config: config, db: db, now: now,
		reservations:  newCatalog[*pb.Reservation](db, reservationsCollection),
		topics:        newCatalog[*topic](db, topicsCollection),
		subscriptions: newCatalog[*subscription](db, subscriptionsCollection),
		operations:    newCatalog[*longrunningpb.Operation](db, operationsCollection),
	}
}

// commit returns only when the outcome is known or the connection has ended, even if the caller hangs up.
func (b *broker) commit(stage func(*storage.Group)) error {
	return b.db.Write(context.Background(), func(g *storage.Group) error {
		stage(g)
		return nil
	})
}

// save stores a resource, and then runs show.
func (b *broker) save(config resource, id, ownerID int64, show func(), also func(*storage.Group)) error {
	encoded, err := proto.Marshal(config)
	if err != nil {
		return host.Invalid("the resource cannot be encoded: %v", err)
	}
	return b.commit(func(g *storage.Group) {
		g.Exec(`INSERT INTO pulsub_local.lite_resources VALUES ($1, $2, $3, $4)
			ON CONFLICT (name) DO UPDATE SET config = excluded.config`, config.GetName(), id, ownerID, encoded)
		if also != nil {
			also(g)
		}
		g.OnCommit(show)
	})
}

type resource interface {
	proto.Message
	GetName() string
}

func stageRemoval(g *storage.Group, name string) {
	g.Exec(`DELETE FROM pulsub_local.lite_resources WHERE name = $1`, name)
}

// event tells any number of goroutines that something has changed. Call next before looking at it.
type event struct {
	mu      sync.Mutex
	waiting chan struct{}
}

func (e *event) next() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.waiting == nil {
		e.waiting = make(chan struct{})
	}
	return e.waiting
}

func (e *event) fire() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.waiting != nil {
		close(e.waiting)
		e.waiting = nil
	}
}
