package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/pulsub/pulsub/internal/base/keyfile"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
)

const (
	// MaxTokenBytes leaves room for an identity provider's long lists of groups.
	MaxTokenBytes = 16 << 10
	// maxVerified bounds the cache, whose entries take about 100 bytes and a role.
	maxVerified = 10_000
)

var errExpired = refuseToken("it has expired")

// refuseToken starts as Pulsar's reason does. why must not quote the token.
func refuseToken(why string) error {
	return pulsar.Refuse(pulsar.Unauthorized, "Failed to authentication token: %s", why)
}

// bearer is what a valid token says.
type bearer struct {
	role    string
	expires time.Time
	// keys is the key set of the time. When that is replaced, the token is verified again.
	keys *keySet
}

// verifier checks tokens, and remembers the valid ones by their hash.
type verifier struct {
	settings        Settings
	parser          *jwt.Parser
	secrets, public []jwt.VerificationKey
	// published is nil without a JWKS URL.
	published *jwks

	mu       sync.RWMutex
	verified map[[sha256.Size]byte]bearer
}

func newVerifier(ctx context.Context, tasks *parallel.Tasks, settings Settings, logger *slog.Logger) (v *verifier, err error) {
	var options []jwt.ParserOption
	if settings.Audience != "" {
		options = append(options, jwt.WithAudience(settings.Audience))
	}
	if settings.Issuer != "" {
		options = append(options, jwt.WithIssuer(settings.Issuer))
	}
	v = &verifier{settings: settings, parser: jwt.NewParser(options...), verified: map[[sha256.Size]byte]bearer{}}
	if v.secrets, err = readKeys(settings.SecretFile, ParseSecret); err != nil {
		return nil, fmt.Errorf("auth-secret-file: %w", err)
	}
	if v.public, err = readKeys(settings.PublicKeyFile, ParsePublicKeys); err != nil {
		return nil, fmt.Errorf("auth-public-key-file: %w", err)
	}
	if settings.JWKSURL != "" {
		v.published = startJWKS(ctx, tasks, settings.JWKSURL, logger)
	}
	return v, nil
}

func readKeys[K any](path string, parse func([]byte) ([]K, error)) (keys []jwt.VerificationKey, err error) {
	if path == "" {
		return nil, nil
	}
	content, err := keyfile.Read(path)
	if err != nil {
		return nil, err
	}
	parsed, err := parse(content)
	for _, key := range parsed {
		keys = append(keys, key)
	}
	return keys, err
}

func (v *verifier) verify(ctx context.Context, token string) (b bearer, err error) {
	if len(token) > MaxTokenBytes {
		return b, refuseToken(fmt.Sprintf("it is longer than the limit of %d bytes", MaxTokenBytes))
	}
	hash := sha256.Sum256([]byte(token))
	v.mu.RLock()
	b, known := v.verified[hash]
	v.mu.RUnlock()
	if !known || b.keys != v.published.current() {
		if b, err = v.parse(ctx, token); err != nil {
			return b, err
		}
		v.remember(hash, b)
	}
	if !b.expires.IsZero() && !time.Now().Before(b.expires) {
		return b, errExpired
	}
	return b, nil
}

// remember makes room at random, so that a hit needs no write.
func (v *verifier) remember(hash [sha256.Size]byte, b bearer) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for other := range v.verified {
		if len(v.verified) < maxVerified {
			break
		}
		delete(v.verified, other)
	}
	v.verified[hash] = b
}

func (v *verifier) parse(ctx context.Context, token string) (bearer, error) {
	b, claims := bearer{keys: v.published.current()}, jwt.MapClaims{}
	_, err := v.parser.ParseWithClaims(token, claims, func(t *jwt.Token) (any, error) {
		keys, err := v.keysFor(ctx, t)
		if err == nil && len(keys) == 0 {
			err = refuseToken("this server has no key for its algorithm and key id")
		}
		return jwt.VerificationKeySet{Keys: keys}, err
	})
	if err != nil {
		return b, explain(err)
	}
	// RFC 7519, 4.1.3. A provider's key may come from a file too, and signs for other applications.
	if audience, err := claims.GetAudience(); v.settings.Audience == "" && (err != nil || len(audience) > 0) {
		return b, refuseToken("it names an audience, and this server has none: set --auth-audience to the one that is meant for it")
	}
	if expires, _ := claims.GetExpirationTime(); expires != nil { // The parser has checked it.
		b.expires = expires.Time
	}
	claim := claims[v.settings.RoleClaim]
	if several, _ := claim.([]any); len(several) > 0 {
		claim = several[0]
	}
	if b.role, _ = claim.(string); policy.CheckRole(b.role) != nil {
		return b, refuseToken("its claim " + v.settings.RoleClaim + " does not name a role")
	}
	return b, nil
}

// keysFor never offers a public key as a secret, and has no key for the algorithm none.
func (v *verifier) keysFor(ctx context.Context, t *jwt.Token) ([]jwt.VerificationKey, error) {
	if _, hasExtensions := t.Header["crit"]; hasExtensions {
		return nil, refuseToken("it needs an extension that this server does not know")
	}
	switch t.Method.(type) {
	case *jwt.SigningMethodHMAC:
		return v.secrets, nil
	case *jwt.SigningMethodRSA, *jwt.SigningMethodRSAPSS, *jwt.SigningMethodECDSA, *jwt.SigningMethodEd25519:
		if v.published == nil {
			return v.public, nil
		}
		id, _ := t.Header["kid"].(string)
		keys, err := v.published.find(ctx, id, t.Method.Alg())
		if len(v.public) > 0 {
			return append(keys, v.public...), nil
		}
		return keys, err
	}
	return nil, refuseToken("it is not signed")
}

// explain uses its own words, since the library's can quote parts of the token.
func explain(err error) error {
	if refusal, ok := errors.AsType[*pulsar.Error](err); ok {
		return refusal
	}
	switch is := func(cause error) bool { return errors.Is(err, cause) }; {
	case is(jwt.ErrTokenSignatureInvalid):
		return refuseToken("its signature does not match this server's keys")
	case is(jwt.ErrTokenExpired):
		return errExpired
	case is(jwt.ErrTokenNotValidYet):
		return refuseToken("it is not valid yet")
	case is(jwt.ErrTokenInvalidAudience), is(jwt.ErrTokenInvalidIssuer), is(jwt.ErrTokenRequiredClaimMissing):
		return refuseToken("it lacks the audience or the issuer that this server asks for")
	}
	return refuseToken("it is not a JSON Web Token of a known algorithm")
}
