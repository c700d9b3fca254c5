package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net/http"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// maxRedirects is ample for Pulsar, which sends a caller to the leader and then to a topic's broker.
const maxRedirects = 10

// Reader reads the admin API of Pulsar or of pulsub. It can send nothing but GET.
type Reader struct{ client *Client }

// NewReader sends the token, unless it is empty, to that server and to the brokers that it redirects to.
func NewReader(baseURL, token string, trust *tls.Config) *Reader {
	r := &Reader{client: NewTrusting(baseURL, trust).WithToken(token)}
	r.client.http.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		switch {
		case len(via) > maxRedirects:
			return errors.New("too many redirects")
		case token != "" && via[0].URL.Scheme == "https" && next.URL.Scheme != "https":
			return errors.New("it redirects to " + next.URL.Host + " without TLS, which would expose the token")
		}
		r.client.authorize(next) // net/http drops the header for another host.
		return nil
	}
	return r
}

// Get gives a reply's body, which is empty for a policy that is not set.
func (r *Reader) Get(ctx context.Context, path string) ([]byte, error) {
	return r.client.exchange(ctx, http.MethodGet, path, nil, http.Header{})
}

// Close drops the idle connections.
func (r *Reader) Close() { r.client.Close() }

// Send is Call for a body that is encoded already, or is not JSON.
func (c *Client) Send(ctx context.Context, method, path string, body []byte) error {
	_, err := c.exchange(ctx, method, path, body, http.Header{"Content-Type": {"application/json"}})
	return err
}

func (c *Client) exchange(ctx context.Context, method, path string, sent []byte, header http.Header) ([]byte, error) {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(limited, method, c.base+path, bytes.NewReader(sent))
	if err != nil {
		return nil, err
	}
	request.Header = header
	switch status, body, err := c.send(request, nil); {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, pulsar.Refuse(pulsar.Unavailable, "The server at %s did not answer: %v", request.URL.Host, withoutURL(err))
	case status >= http.StatusMultipleChoices:
		return nil, refusal(status, body)
	default:
		return body, nil
	}
}
