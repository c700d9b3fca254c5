package lite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"

	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/remote"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// duplex is one of Lite's streams. It holds its place on a connection until it is closed.
type duplex[Request, Response any] struct {
	raw   grpc.ClientStream
	life  context.Context
	close context.CancelFunc
}

// route names the partition that a stream is for. Lite's front end reads it from a header.
type route struct {
	kind, path string
	partition  int64
}

// connect opens a stream that lasts as long as life, and makes the first exchange within attempt.
func connect[Response, Request any, C io.Closer, S grpc.ClientStream](life, attempt context.Context, clients *remote.Pool[C],
	open func(C, context.Context, ...gax.CallOption) (S, error), to route, initial *Request,
) (*duplex[Request, Response], *Response, error) {
	connection, err := clients.Acquire()
	if err != nil {
		return nil, nil, err
	}
	d := &duplex[Request, Response]{}
	d.life, d.close = context.WithCancel(life) //nolint:gosec // Whoever holds the stream closes it.
	context.AfterFunc(d.life, func() { clients.Release(connection) })

	var response *Response
	err = d.within(attempt, func() (err error) {
		header := fmt.Sprintf("partition=%d&%s=%s", to.partition, to.kind, url.QueryEscape(to.path))
		if d.raw, err = open(connection.Client, metadata.AppendToOutgoingContext(d.life, "x-goog-request-params", header)); err == nil {
			response, err = d.exchange(initial)
		}
		return err
	})
	return d, response, err
}

// isOpen may be called on nil. An open stream may yet turn out to be broken.
func (d *duplex[Request, Response]) isOpen() bool { return d != nil && d.life.Err() == nil }

// within closes the stream if work fails or attempt ends first: an answer that came later would be taken for the next request's.
func (d *duplex[Request, Response]) within(attempt context.Context, work func() error) error {
	stop := context.AfterFunc(attempt, d.close)
	err := work()
	if interrupted := !stop(); interrupted || err != nil {
		d.close()
	}
	if err != nil && attempt.Err() != nil {
		return status.Error(codes.DeadlineExceeded, "no answer came in time")
	}
	return err
}

func (d *duplex[Request, Response]) exchange(request *Request) (*Response, error) {
	if err := d.send(request); err != nil {
		return nil, err
	}
	return d.receive()
}

// send succeeds on a stream that the service has ended. Receiving then gives the answers that came before, and the reason.
func (d *duplex[Request, Response]) send(request *Request) error {
	return pulsar.Unless(io.EOF, d.raw.SendMsg(request))
}

func (d *duplex[Request, Response]) receive() (*Response, error) {
	response := new(Response)
	err := d.raw.RecvMsg(response)
	if errors.Is(err, io.EOF) {
		err = status.Error(codes.Unavailable, "the service closed the stream")
	}
	return response, err
}

// protocolError is the error for an answer that Lite's protocol does not allow.
func protocolError(what string) error {
	return fmt.Errorf("%w: Lite answered %s", backend.ErrUnavailable, what)
}
