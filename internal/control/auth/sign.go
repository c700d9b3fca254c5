package auth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"errors"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/pulsub/pulsub/internal/pulsar/policy"
)

// Claims are what a new token says. All but Role may be left out.
type Claims struct {
	Role string
	// RoleClaim is a claim that names the role, beside sub.
	RoleClaim        string
	Audience, Issuer string
	Expires          time.Time
}

// Sign makes a token with a secret's bytes or a private key. The algorithms are Pulsar's defaults.
func Sign(key any, c Claims) (string, error) {
	if err := policy.CheckRole(c.Role); err != nil {
		return "", err
	}
	claims := jwt.MapClaims{"sub": c.Role}
	for name, value := range map[string]string{c.RoleClaim: c.Role, "aud": c.Audience, "iss": c.Issuer} {
		if name != "" && value != "" {
			claims[name] = value
		}
	}
	if !c.Expires.IsZero() {
		claims["exp"] = c.Expires.Unix()
	}
	var method jwt.SigningMethod
	switch key := key.(type) {
	case []byte:
		method = jwt.SigningMethodHS256
	case *rsa.PrivateKey:
		method = jwt.SigningMethodRS256
	case *ecdsa.PrivateKey:
		method = map[int]jwt.SigningMethod{256: jwt.SigningMethodES256, 384: jwt.SigningMethodES384, 521: jwt.SigningMethodES512}[key.Params().BitSize]
	case ed25519.PrivateKey:
		method = jwt.SigningMethodEdDSA
	}
	if method == nil {
		return "", errors.New("only RSA, P-256, P-384, P-521 and Ed25519 keys can sign tokens")
	}
	return jwt.NewWithClaims(method, claims).SignedString(key)
}
