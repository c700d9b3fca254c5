package auth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/pulsub/pulsub/internal/base/keyfile"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// refreshEvery is how long a key works after its provider has withdrawn it.
	refreshEvery = 5 * time.Minute
	// missEvery paces the fetches that tokens with unknown key ids cause, since anyone can send those.
	missEvery    = 10 * time.Second
	fetchTimeout = 5 * time.Second
	maxJWKSBytes = 1 << 20
	maxJWKSKeys  = 100
)

var errNoKeySet = pulsar.Refuse(pulsar.Unavailable, "Tokens cannot be checked, since the keys at auth-jwks-url have not been read yet: the server's log says why")

// keySet is one version of the published keys.
type keySet struct {
	document []byte
	keys     []jose.JSONWebKey
}

// jwks follows an identity provider's keys. While it cannot be reached, the last ones hold.
type jwks struct {
	url      string
	client   *http.Client
	logger   *slog.Logger
	latest   atomic.Pointer[keySet]
	fetching singleflight.Group
	misses   *rate.Limiter
}

// startJWKS does not fail, so that a provider's outage keeps no replica from starting.
func startJWKS(ctx context.Context, tasks *parallel.Tasks, address string, logger *slog.Logger) *jwks {
	j := &jwks{url: address, logger: logger, misses: rate.NewLimiter(rate.Every(missEvery), 1), client: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}, Timeout: fetchTimeout,
		// One could lead from https to http.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	j.refresh(ctx)
	tasks.Every(refreshEvery, j.refresh)
	return j
}

// current is nil until the keys have been read, and for a nil jwks.
func (j *jwks) current() *keySet {
	if j == nil {
		return nil
	}
	return j.latest.Load()
}

// find gives the keys that may have signed a token. If it knows of none, the provider may have a new one.
func (j *jwks) find(ctx context.Context, id, algorithm string) ([]jwt.VerificationKey, error) {
	if keys := j.current().match(id, algorithm); len(keys) > 0 {
		return keys, nil
	}
	_, _, _ = j.fetching.Do("", func() (any, error) {
		if j.misses.Allow() {
			j.refresh(context.WithoutCancel(ctx))
		}
		return nil, nil
	})
	if j.current() == nil {
		return nil, errNoKeySet
	}
	return j.current().match(id, algorithm), nil
}

func (s *keySet) match(id, algorithm string) (keys []jwt.VerificationKey) {
	if s == nil {
		return nil
	}
	for _, key := range s.keys {
		if (id == "" || key.KeyID == id) && (key.Algorithm == "" || key.Algorithm == algorithm) {
			keys = append(keys, key.Key)
		}
	}
	return keys
}

func (j *jwks) refresh(ctx context.Context) {
	document, err := j.fetch(ctx)
	if known := j.current(); err == nil && (known == nil || !bytes.Equal(known.document, document)) {
		var keys []jose.JSONWebKey
		if keys, err = parseJWKS(document); err == nil {
			j.latest.Store(&keySet{document: document, keys: keys})
		}
		if err == nil && len(keys) == 0 {
			j.logger.Warn("auth-jwks-url lists no public key that can check a signature")
		}
	}
	if err != nil && ctx.Err() == nil {
		j.logger.Warn("the keys at auth-jwks-url cannot be read; those known so far still hold", "error", err)
	}
}

func (j *jwks) fetch(ctx context.Context) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, j.url, nil)
	if err != nil {
		return nil, errors.New("the URL is not valid")
	}
	reply, err := j.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err // Without the URL, which may hold a secret.
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer is a %d, and only a 200 will do", reply.StatusCode)
	}
	document, err := io.ReadAll(io.LimitReader(reply.Body, maxJWKSBytes+1))
	if len(document) > maxJWKSBytes {
		return nil, fmt.Errorf("the answer is larger than the limit of %d bytes", maxJWKSBytes)
	}
	return document, err
}

// parseJWKS skips keys of other uses and kinds, as RFC 7517 asks, and with them every secret.
func parseJWKS(document []byte) (keys []jose.JSONWebKey, err error) {
	var set struct{ Keys []json.RawMessage }
	switch {
	case json.Unmarshal(keyfile.Trim(document), &set) != nil || set.Keys == nil:
		return nil, errors.New(`the answer is not a key set, {"keys":[…]}: give the provider's jwks_uri`)
	case len(set.Keys) > maxJWKSKeys:
		return nil, fmt.Errorf("the set has more than the limit of %d keys", maxJWKSKeys)
	}
	for _, text := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.Use != "enc" && checkPublicKey(key.Key) == nil {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
