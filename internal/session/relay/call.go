package relay

import (
	"context"
	"net/http"

	"github.com/pulsub/pulsub/internal/session/client"
)

// PostAtOwner returns the outcome of a local call, or if that names another owner, of a POST there.
func (r *Relay) PostAtOwner(ctx context.Context, local error, path string, body, reply any) error {
	return r.orAtOwner(ctx, local, func(ctx context.Context, peer *client.Client) error {
		return peer.Call(ctx, http.MethodPost, path, body, reply)
	})
}
