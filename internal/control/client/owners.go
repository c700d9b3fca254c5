package client

import (
	"context"
	"net/http"

	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/control/replica"
)

// Owners calls the replicas that own topics, for work that starts inside the server.
type Owners struct {
	self  *replica.Replica
	peers *http.Client
}

// NewOwners takes the client of a peer.Network.
func NewOwners(self *replica.Replica, peers *http.Client) Owners {
	return Owners{self: self, peers: peers}
}

// Call runs local, and if that names another replica as the owner, remote with a client of that one, under this replica's authority.
func (o Owners) Call(ctx context.Context, local func() error, remote func(context.Context, *Client) error) error {
	return o.self.AtOwner(ctx, local, func(ctx context.Context, url string) error {
		return remote(auth.Delegate(ctx), (&Client{http: o.peers}).At(url))
	})
}
