package handlers

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/coder/websocket"
	"github.com/gin-gonic/gin"
	"golang.org/x/sync/semaphore"

	"github.com/pulsub/pulsub/internal/pulsar"
	ws "github.com/pulsub/pulsub/internal/sockets"
)

// MaxSockets bounds a replica's WebSockets, those that it only passes on included.
const MaxSockets = 10_000

var (
	errTooManySockets = pulsar.Refuse(pulsar.Unavailable, "This replica has the limit of %d sockets open: retry later, or add replicas", MaxSockets)
	errNoUpgrade      = pulsar.Refuse(pulsar.NotAllowed, "This route is a WebSocket: connect with a WebSocket client, and let any proxy pass the Upgrade header on")
	errForeignOrigin  = pulsar.Refuse(pulsar.Forbidden, "A web page may open a socket only on its own host: serve it from there, or have a proxy drop the Origin header")
)

// sockets is the state of the open WebSockets.
type sockets struct {
	*ws.Service
	places *semaphore.Weighted
	// serving ends when the server stops.
	serving context.Context
	stop    context.CancelFunc
}

func (a *API) addSocketRoutes() {
	a.sockets.places = semaphore.NewWeighted(MaxSockets)
	a.sockets.serving, a.sockets.stop = context.WithCancel(context.Background())
	a.sockets.Service = &ws.Service{
		Owner: a.Owner, Topics: a.Topics, Relay: a.Relay, Pending: a.pending, MaxPendingBytes: a.MaxPendingBytes,
		Peers: &http.Client{Transport: a.peers}, Logger: a.Logger,
	}
	routes := a.engine.Group("/ws", a.admitSocket)
	for prefix, f := range map[string]family{"": v1, "/v2": v2} {
		topic := "/persistent" + f.namespace + "/:topic"
		routes.GET(prefix+"/producer"+topic, a.onTopic(a.producerSocket))
		routes.GET(prefix+"/consumer"+topic+"/:subscription", a.onTopic(a.consumerSocket))
		routes.GET(prefix+"/reader"+topic, a.onTopic(a.readerSocket))
	}
	routes.GET("/v3/consumer/:subscription", a.serve(a.severalTopicsSocket))
}

// closeSockets runs after Owner.Drain and the HTTP server's shutdown, and before the owner closes. Every
// socket is closed within the grace. A session that then still waits for the backend ends with the owner.
func (a *API) closeSockets(ctx context.Context) {
	a.sockets.stop()
	ctx, cancel := context.WithTimeout(ctx, 2*ws.CloseGrace)
	defer cancel()
	_ = a.sockets.places.Acquire(ctx, MaxSockets)
}

// admitSocket holds a place for a socket while it lasts, and ends its request when the server stops.
// It comes before the handlers, so that a request that cannot be upgraded creates nothing.
func (a *API) admitSocket(c *gin.Context) {
	err := checkUpgrade(c.Request)
	if err == nil && !a.sockets.places.TryAcquire(1) {
		err = errTooManySockets
	}
	if err != nil {
		a.serve(func(*request) error { return err })(c)
		c.Abort()
		return
	}
	defer a.sockets.places.Release(1)
	ctx, end := context.WithCancelCause(c.Request.Context())
	defer end(nil)
	defer context.AfterFunc(a.sockets.serving, func() { end(ws.ErrMoved) })()
	c.Request = c.Request.WithContext(ctx)
	// The owner would hold the origin against its own address.
	c.Request.Header.Del("Origin")
	c.Next()
}

func checkUpgrade(r *http.Request) error {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return errNoUpgrade
	}
	if origin := r.Header.Get("Origin"); origin != "" && !isOwnOrigin(origin, r.Host) {
		return errForeignOrigin
	}
	return nil
}

// isOwnOrigin keeps other sites' pages out, which a browser lets open a socket to any host that it can reach.
// Libraries send no origin, or the server's host with or without a scheme and a port, or localhost.
func isOwnOrigin(origin, host string) bool {
	if !strings.Contains(origin, "://") {
		origin = "//" + origin
	}
	parsed, err := url.Parse(origin)
	if err != nil {
		return false
	}
	name := parsed.Hostname()
	address, _ := netip.ParseAddr(name) // A name gives the zero address, which is not loopback.
	return strings.EqualFold(name, (&url.URL{Host: host}).Hostname()) || name == "localhost" || address.IsLoopback()
}

// upgrade serves a session until its socket ends.
func (r *request) upgrade(session ws.Session) error {
	defer session.Close()
	conn, err := ws.Accept(ws.DefaultTimeouts, func(options *websocket.AcceptOptions) (*websocket.Conn, io.Closer, error) {
		writer := &hijackWatcher{ResponseWriter: r.gin.Writer}
		socket, err := websocket.Accept(writer, r.gin.Request, options)
		return socket, writer.conn, err
	})
	if err == nil {
		session.Serve(r.ctx, conn)
	}
	return err
}

// hijackWatcher notes the connection that the library takes over.
type hijackWatcher struct {
	gin.ResponseWriter
	conn net.Conn
}

func (w *hijackWatcher) Hijack() (conn net.Conn, buffers *bufio.ReadWriter, err error) {
	w.conn, buffers, err = w.ResponseWriter.Hijack()
	return w.conn, buffers, err
}
