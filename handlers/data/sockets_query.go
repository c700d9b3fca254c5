package data

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pulsub/pulsub/handlers/rest"
	ws "github.com/pulsub/pulsub/internal/front/sockets"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// socketQuery reads a socket's parameters. It gathers what is wrong with them, and which were never asked for.
type socketQuery struct {
	request *rest.Request
	// unread loses each parameter that is asked for.
	unread   url.Values
	faults   []string
	warnings []string
}

func newSocketQuery(r *rest.Request) *socketQuery {
	q := &socketQuery{request: r}
	var err error
	if q.unread, err = url.ParseQuery(r.Gin.Request.URL.RawQuery); err != nil {
		q.refuse("%v", err)
	}
	return q
}

func (q *socketQuery) refuse(format string, args ...any) {
	q.faults = append(q.faults, fmt.Sprintf(format, args...))
}

func (q *socketQuery) text(name string) string {
	defer q.unread.Del(name)
	return q.unread.Get(name)
}

// choice gives the first of the choices unless the parameter names another.
func (q *socketQuery) choice(name string, choices ...string) string {
	given := cmp.Or(q.text(name), choices[0])
	if !slices.Contains(choices, given) {
		q.refuse("%s must be one of %s, not %.40q", name, strings.Join(choices, ", "), given)
	}
	return given
}

func (q *socketQuery) flag(name string) bool {
	q.unread.Set(name, strings.ToLower(q.unread.Get(name))) // Python prints True.
	return q.choice(name, "false", "true") == "true"
}

func (q *socketQuery) integer(name string, unset, least, most int64) int64 {
	given := q.text(name)
	if given == "" {
		return unset
	}
	value, err := strconv.ParseInt(given, 10, 64)
	if err != nil || value < least || value > most {
		q.refuse("%s must be a whole number from %d to %d, not %.40q", name, least, most, given)
	}
	return value
}

func (q *socketQuery) count(name string, unset, least int) int {
	return int(q.integer(name, int64(unset), int64(least), math.MaxInt32))
}

func (q *socketQuery) millis(name string, unset int) time.Duration {
	return time.Duration(q.count(name, unset, 0)) * time.Millisecond
}

// queueSize is capped as in Pulsar. ifZero is what zero stands for.
func (q *socketQuery) queueSize(name string, ifZero int) int {
	size := cmp.Or(q.count(name, ws.MaxQueue, 0), ifZero)
	if size > ws.MaxQueue {
		q.warnings = append(q.warnings, fmt.Sprintf("%s is lowered to the limit of %d", name, ws.MaxQueue))
	}
	return min(size, ws.MaxQueue)
}

// idle accepts parameters that mean nothing here, with a warning that says why.
func (q *socketQuery) idle(why string, names ...string) {
	for _, name := range names {
		if q.text(name) != "" {
			q.warnings = append(q.warnings, name+" has no effect: "+why)
		}
	}
}

// client is named by a parameter, else at random. Its address has a port, as that of a connection does.
func (q *socketQuery) client(parameter string) (client pulsar.Client, named bool) {
	name := q.text(parameter)
	if !utf8.ValidString(name) {
		q.refuse("%s must be UTF-8 text", parameter)
	}
	// A producer's name has no limit of its own: it counts in the size of its messages.
	if len(name) > rest.MaxClientText && parameter != "producerName" {
		q.refuse("%s must be at most %d bytes", parameter, rest.MaxClientText)
	}
	client = q.request.Client(cmp.Or(name, "socket-"+strings.ToLower(rand.Text()[:10])))
	_, port, _ := net.SplitHostPort(q.request.Gin.Request.RemoteAddr)
	client.Address = "/" + net.JoinHostPort(strings.TrimPrefix(client.Address, "/"), port)
	return client, name != ""
}

// fault is nil if the parameters that were read are in order.
func (q *socketQuery) fault() error {
	if len(q.faults) > 0 {
		return pulsar.Refuse(pulsar.Invalid, "Invalid query params: %s", strings.Join(q.faults, "; "))
	}
	return nil
}

// openSocket upgrades to the session that connect gives.
func (a *routes) openSocket(q *socketQuery, connect func() (ws.Party, error)) error {
	if err := q.fault(); err != nil {
		return err
	}
	party, err := connect()
	if err != nil {
		return err
	}
	q.idle("this server runs without authentication", "token")
	if len(q.unread) > 0 {
		q.warnings = append(q.warnings, "A query parameter is unknown, and has no effect: remove it, "+
			"or spell it as Pulsar's WebSocket API does, in the same letter case (docs/use/websocket.md)")
	}
	q.request.Warn(q.warnings...)
	return a.upgrade(q.request, party)
}
