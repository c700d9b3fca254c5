package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/pulsub/pulsub/internal/backend/native"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session"
	"github.com/pulsub/pulsub/internal/workers/pipe"
	"github.com/pulsub/pulsub/internal/workers/spec"
)

// DefaultConnection is the connection of a worker that names none.
const DefaultConnection = "default"

// Reach is all that workers can touch. A spec only chooses among it by name.
type Reach struct {
	relay       session.Relay
	connections map[string]native.Config
	webhooks    map[string]pipe.Webhook
	// complaints keeps workers that retry their start from filling the log.
	complaints rate.Sometimes

	mu   sync.Mutex
	open map[string]*native.Connection
}

// NewReach opens the configured connections, so that a bad key file stops the server's start. Unless one
// of them is named default, the default is home. That is opened on first use, since a server without
// workers may run under credentials that workers refuse.
func NewReach(topics session.Relay, home native.Config, configured map[string]native.Config, webhooks map[string]pipe.Webhook) (*Reach, error) {
	r := &Reach{
		relay: topics, webhooks: webhooks, complaints: rate.Sometimes{Interval: time.Minute},
		connections: map[string]native.Config{DefaultConnection: home}, open: map[string]*native.Connection{},
	}
	maps.Copy(r.connections, configured)
	for name := range configured {
		if _, err := r.connect(name); err != nil {
			return nil, errors.Join(fmt.Errorf("the connection %s cannot be opened: %w", name, err), r.Close())
		}
	}
	return r, nil
}

// Close closes the connections.
func (r *Reach) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs []error
	for _, connection := range r.open {
		errs = append(errs, connection.Close())
	}
	return errors.Join(errs...)
}

// ConnectionInfo is what callers may know of a connection.
type ConnectionInfo struct {
	Name string `json:"name"`
	// Projects starts with the default one.
	Projects []string `json:"projects"`
	Location string   `json:"location,omitempty"`
}

// Connections lists the connections in order of name.
func (r *Reach) Connections() (infos []ConnectionInfo) {
	for _, name := range r.connectionNames() {
		c := r.connections[name]
		infos = append(infos, ConnectionInfo{Name: name, Projects: append([]string{c.Project}, c.Projects...), Location: c.Location})
	}
	return infos
}

func (r *Reach) connectionNames() []string { return slices.Sorted(maps.Keys(r.connections)) }

// Connection gives a connection, which all its workers share.
func (r *Reach) Connection(name string) (*native.Connection, error) {
	if _, known := r.connections[name]; !known {
		return nil, pulsar.Refuse(pulsar.NotFound, "The server's configuration names no connection %.100q: choose among %s",
			name, strings.Join(r.connectionNames(), ", "))
	}
	connection, err := r.connect(name)
	if err != nil {
		// The cause can name a key file, which is not the caller's to know.
		r.complaints.Do(func() { slog.Warn("a connection for workers cannot be opened", "connection", name, "error", err) })
		return nil, pulsar.Refuse(pulsar.Unavailable, "The connection %s cannot be opened: the server's log says why", name)
	}
	return connection, nil
}

func (r *Reach) connect(name string) (*native.Connection, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[name] == nil {
		opened, err := native.Open(context.Background(), r.connections[name])
		if err != nil {
			return nil, err
		}
		r.open[name] = opened
	}
	return r.open[name], nil
}

// env gives what a spec names, or refuses a name that it may not reach.
func (r *Reach) env(s *spec.Spec) (pipe.Env, error) {
	env := pipe.Env{Topics: r.relay}
	if webhook, known := r.webhooks[s.Webhook]; known {
		env.Webhook = &webhook
	}
	var unreachable error
	env.Google, unreachable = r.Connection(cmp.Or(s.Connection, DefaultConnection))
	err := pipe.Check(env, s)
	// A worker that keeps to Pulsar's topics does without the default connection.
	if unreachable != nil && (err != nil || s.Connection != "") {
		return env, unreachable
	}
	return env, err
}

// check refuses as Invalid what can be known of a spec without a call.
func (r *Reach) check(s *spec.Spec) error {
	_, err := r.env(s)
	if err == nil || pulsar.Retryable(err) {
		return err
	}
	return pulsar.Refuse(pulsar.Invalid, "%v", err)
}
