// Package peer is how replicas call each other: the one transport, and the credential on each call.
//
// Replicas share a secret through the database. It never travels: a call carries a token signed with it, which
// names the caller, holds for that method and path alone, and soon expires.
package peer

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// Header carries the credential.
	Header = "X-Pulsub-Peer"
	// life is also how far the replicas' clocks may differ.
	life        = 2 * time.Minute
	dialTimeout = 2 * time.Second
)

var (
	errNotAPeer = pulsar.Refuse(pulsar.Unauthorized, "The credential in %s is not from a replica of this installation, or not for this request", Header)
	errStale    = pulsar.Refuse(pulsar.Unauthorized, "The credential in %s has expired: the replicas' clocks must agree within %s", Header, life)
)

// Network reaches the other replicas. Each call is made as the caller of its context: see auth.From and auth.Delegate.
type Network struct {
	secret    []byte
	key       ed25519.PrivateKey
	transport *http.Transport
	parser    *jwt.Parser
}

// New takes the installation's secret.
func New(secret []byte) *Network {
	n := &Network{
		secret: secret, key: replicaKey(secret),
		parser: jwt.NewParser(jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithExpirationRequired()),
		transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, DisableCompression: true,
			MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second,
			// A peek has the properties in a header, where JSON can take six bytes for one.
			MaxResponseHeaderBytes: 64 << 20,
		},
	}
	n.transport.DialTLSContext = n.dialTLS
	return n
}

// Client is for URLs from the table of replicas, and no others.
func (n *Network) Client() *http.Client {
	return &http.Client{Transport: n, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// CloseIdleConnections drops the connections that no call is using.
func (n *Network) CloseIdleConnections() { n.transport.CloseIdleConnections() }

// credential crosses between replicas of different releases, so its keys must keep their meaning.
type credential struct {
	jwt.RegisteredClaims
	Request      string    `json:"req"`
	Superuser    bool      `json:"su,omitempty"`
	Delegated    bool      `json:"del,omitempty"`
	TokenExpires time.Time `json:"until,omitzero"`
}

// RoundTrip signs a request and sends it.
func (n *Network) RoundTrip(request *http.Request) (*http.Response, error) {
	signed, err := n.sign(request)
	if err != nil {
		return nil, err
	}
	return n.transport.RoundTrip(signed)
}

func (n *Network) sign(request *http.Request) (*http.Request, error) {
	caller := auth.From(request.Context())
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, credential{
		RegisteredClaims: jwt.RegisteredClaims{Subject: caller.Role, ExpiresAt: jwt.NewNumericDate(time.Now().Add(life))},
		Request:          digest(request), Superuser: caller.Superuser, Delegated: caller.Delegated, TokenExpires: caller.Expires,
	}).SignedString(n.secret)
	if err != nil {
		return nil, err
	}
	signed := request.Clone(request.Context())
	signed.Header.Set(Header, token)
	signed.Header.Del("Authorization") // The caller's own token outlasts the call, and is not needed.
	return signed, nil
}

// Verify gives the caller for whom a replica has sent a request.
func (n *Network) Verify(request *http.Request) (auth.Caller, error) {
	var c credential
	switch _, err := n.parser.ParseWithClaims(request.Header.Get(Header), &c, func(*jwt.Token) (any, error) { return n.secret, nil }); {
	case errors.Is(err, jwt.ErrTokenExpired):
		return auth.Caller{}, errStale
	case err != nil || c.Request != digest(request):
		return auth.Caller{}, errNotAPeer
	}
	return auth.Caller{Role: c.Subject, Superuser: c.Superuser, Delegated: c.Delegated, Expires: c.TokenExpires}, nil
}

// digest leaves out what the router ignores: a final slash, and the choice of escapes.
func digest(request *http.Request) string {
	hash := sha256.Sum256([]byte(request.Method + " " + strings.TrimRight(request.URL.Path, "/") + "\x00" + request.URL.RawQuery))
	return base64.RawURLEncoding.EncodeToString(hash[:])
}
