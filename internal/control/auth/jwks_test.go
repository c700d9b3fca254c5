package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"
)

// provider publishes a key set, and is down while it has none.
type provider struct {
	url      string
	document atomic.Pointer[[]byte]
	fetches  atomic.Int64
}

func newProvider(t *testing.T) *provider {
	p := &provider{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		p.fetches.Add(1)
		if document := p.document.Load(); document != nil {
			_, _ = w.Write(*document)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *provider) publish(keys ...any) {
	p.document.Store(new(must(json.Marshal(map[string]any{"keys": keys}))))
}

// newKey gives a public key, and a token of the role app that it checks.
func newKey(id string) (jose.JSONWebKey, string) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	token := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{"sub": "app"})
	token.Header["kid"] = id
	return jose.JSONWebKey{Key: private.Public(), KeyID: id, Algorithm: "ES256"}, must(token.SignedString(private))
}

func TestPublishedKeysAreFollowed(t *testing.T) {
	p := newProvider(t)
	oldKey, oldToken := newKey("old")
	p.publish(map[string]string{"kty": "unknown"}, jose.JSONWebKey{Key: secret}, oldKey)
	v := verifierOf(t, Settings{JWKSURL: p.url})
	requireRole(t, v, oldToken, "app")
	requireRefused(t, v, must(Sign(secret, Claims{Role: "app"})), "no key")

	key, token := newKey("new")
	p.publish(key)
	requireRole(t, v, token, "app")
	requireRefused(t, v, oldToken, "no key")

	for _, broken := range []*[]byte{nil, new([]byte("<html>")), new([]byte(`{"keys":[]` + strings.Repeat(" ", maxJWKSBytes) + "}"))} {
		p.document.Store(broken)
		v.published.refresh(t.Context())
		requireRole(t, v, token, "app")
	}
}

func TestUnknownKeyIDsCauseFewFetches(t *testing.T) {
	p := newProvider(t)
	key, _ := newKey("known")
	p.publish(key)
	v := verifierOf(t, Settings{JWKSURL: p.url})
	for i := range 50 {
		_, token := newKey(strconv.Itoa(i))
		requireRefused(t, v, token, "no key")
	}
	require.Less(t, p.fetches.Load(), int64(10))
}

func TestAProviderThatIsDownAtTheStartIsAnOutage(t *testing.T) {
	p := newProvider(t)
	v := verifierOf(t, Settings{JWKSURL: p.url})
	key, token := newKey("key")
	_, err := v.verify(t.Context(), token)
	require.ErrorIs(t, err, errNoKeySet)

	p.publish(key)
	v.published.refresh(t.Context())
	requireRole(t, v, token, "app")
}
