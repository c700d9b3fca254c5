package auth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// secret ends in a byte that trimming would drop.
var secret = []byte("\x00\xff thirty-two bytes, not text \xfe\x01\n")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fileOf(t testing.TB, content []byte) string {
	path := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func verifierOf(t testing.TB, settings Settings) *verifier {
	if settings.RoleClaim == "" {
		settings.RoleClaim = DefaultRoleClaim
	}
	v, err := newVerifier(t.Context(), newTasks(t), settings, slog.New(slog.NewTextHandler(t.Output(), nil)))
	require.NoError(t, err)
	return v
}

func signed(method jwt.SigningMethod, key any, claims jwt.MapClaims) string {
	return must(jwt.NewWithClaims(method, claims).SignedString(key))
}

func requireRole(t *testing.T, v *verifier, token, role string) {
	t.Helper()
	b, err := v.verify(t.Context(), token)
	require.NoError(t, err)
	require.Equal(t, role, b.role)
}

func requireRefused(t *testing.T, v *verifier, token, why string) {
	t.Helper()
	_, err := v.verify(t.Context(), token)
	var refusal *pulsar.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, pulsar.Unauthorized, refusal.Kind)
	require.Contains(t, refusal.Reason, why)
}

func TestASecretIsReadAsPeopleSaveIt(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString(secret)
	for name, content := range map[string]string{
		"raw": string(secret), "base64": encoded, "a line": encoded + "\n", "from Windows": "\ufeff" + encoded + "\r\n",
		"wrapped": encoded[:20] + "\n" + encoded[20:], "for URLs": base64.RawURLEncoding.EncodeToString(secret), "from broker.conf": "data:;base64," + encoded,
	} {
		t.Run(name, func(t *testing.T) {
			v := verifierOf(t, Settings{SecretFile: "file://" + fileOf(t, []byte(content))})
			requireRole(t, v, must(Sign(secret, Claims{Role: "app"})), "app")
			// Pulsar signs with a file's bytes, whatever they are.
			requireRole(t, v, must(Sign([]byte(content), Claims{Role: "app"})), "app")
		})
	}
}

func TestKeysThatWouldBeUnsafeAreRefused(t *testing.T) {
	pair := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	public := must(x509.MarshalPKIXPublicKey(pair.Public()))
	for why, settings := range map[string]Settings{
		"at least 32 bytes":       {SecretFile: fileOf(t, []byte("hunter2\n"))},
		"not a secret":            {SecretFile: fileOf(t, public)},
		"this is the private key": {PublicKeyFile: fileOf(t, must(x509.MarshalPKCS8PrivateKey(pair)))},
		"at least 2048 bits":      {PublicKeyFile: fileOf(t, x509.MarshalPKCS1PublicKey(&must(rsa.GenerateKey(rand.Reader, 1024)).PublicKey))},
		"not a public key":        {PublicKeyFile: fileOf(t, nil)},
		"no such file":            {SecretFile: "hunter2"},
		"a file's name":           {SecretFile: "data:;base64,hunter2"},
	} {
		_, err := newVerifier(t.Context(), newTasks(t), settings, slog.Default())
		require.ErrorContains(t, err, why)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestPublicKeysCheckTheirOwnTokensAndNoSwappedOnes(t *testing.T) {
	rsaKey, ecKey := must(rsa.GenerateKey(rand.Reader, 2048)), must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))
	edKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	var bundle []byte
	for _, public := range []any{rsaKey.Public(), ecKey.Public(), edKey.Public()} {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(public))})...)
	}
	fromPEM := verifierOf(t, Settings{PublicKeyFile: fileOf(t, []byte("\ufeff"+strings.ReplaceAll(string(bundle), "\n", "\r\n")))})
	for _, private := range []any{rsaKey, ecKey, edKey} {
		parsed := must(ParsePrivateKey(must(x509.MarshalPKCS8PrivateKey(private))))
		requireRole(t, fromPEM, must(Sign(parsed, Claims{Role: "app"})), "app")
	}

	der := must(x509.MarshalPKIXPublicKey(rsaKey.Public()))
	fromDER := verifierOf(t, Settings{PublicKeyFile: fileOf(t, der)})
	requireRole(t, fromDER, must(Sign(rsaKey, Claims{Role: "app"})), "app")
	requireRefused(t, fromDER, must(Sign(ecKey, Claims{Role: "app"})), "signature")
	requireRefused(t, fromDER, must(Sign(der, Claims{Role: "app"})), "no key for its algorithm")
	both := verifierOf(t, Settings{PublicKeyFile: fileOf(t, der), SecretFile: fileOf(t, secret)})
	requireRefused(t, both, must(Sign(der, Claims{Role: "app"})), "signature")
	requireRefused(t, verifierOf(t, Settings{SecretFile: fileOf(t, secret)}), must(Sign(rsaKey, Claims{Role: "app"})), "no key for its algorithm")
}

func TestBadTokensAreRefused(t *testing.T) {
	v := verifierOf(t, Settings{SecretFile: fileOf(t, secret)})
	hmac := func(claims jwt.MapClaims) string { return signed(jwt.SigningMethodHS256, secret, claims) }
	own, other := strings.Split(hmac(jwt.MapClaims{"sub": "app"}), "."), strings.Split(hmac(jwt.MapClaims{"sub": "root"}), ".")
	for token, why := range map[string]string{
		signed(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, jwt.MapClaims{"sub": "root"}): "not signed",
		own[0] + "." + other[1] + "." + own[2]:                                                        "signature",
		own[0] + "." + own[1] + ".":                                                                   "signature",
		hmac(jwt.MapClaims{"sub": "app", "exp": time.Now().Unix() - 1}):                               "expired",
		hmac(jwt.MapClaims{"sub": "app", "exp": "never"}):                                             "not a JSON Web Token",
		hmac(jwt.MapClaims{"sub": "app", "nbf": time.Now().Add(time.Hour).Unix()}):                    "not valid yet",
		hmac(jwt.MapClaims{}):                   "does not name a role",
		hmac(jwt.MapClaims{"sub": "app\nroot"}): "does not name a role",
		"hello":                                 "not a JSON Web Token",
		strings.Repeat("x", MaxTokenBytes+1):    "longer than the limit",
	} {
		requireRefused(t, v, token, why)
	}
	assert.Empty(t, v.verified)
}

func TestTheAudienceIssuerAndRoleClaimCount(t *testing.T) {
	v := verifierOf(t, Settings{SecretFile: fileOf(t, secret), Audience: "bus", Issuer: "idp", RoleClaim: "groups"})
	requireRole(t, v, must(Sign(secret, Claims{Role: "app", RoleClaim: "groups", Audience: "bus", Issuer: "idp"})), "app")
	requireRole(t, v, signed(jwt.SigningMethodHS512, secret, jwt.MapClaims{"groups": []string{"first", "root"}, "aud": []string{"web", "bus"}, "iss": "idp"}), "first")
	requireRefused(t, v, must(Sign(secret, Claims{Role: "app", RoleClaim: "groups", Audience: "web", Issuer: "idp"})), "audience")
	requireRefused(t, v, must(Sign(secret, Claims{Role: "app", RoleClaim: "groups", Audience: "bus"})), "issuer")
	requireRefused(t, v, must(Sign(secret, Claims{Role: "app", Audience: "bus", Issuer: "idp"})), "its claim groups")
}

func TestARememberedTokenStillExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := verifierOf(t, Settings{SecretFile: fileOf(t, secret)})
		token := must(Sign(secret, Claims{Role: "app", Expires: time.Now().Add(time.Hour)}))
		requireRole(t, v, token, "app")
		time.Sleep(time.Hour)
		requireRefused(t, v, token, "expired")
	})
}

func TestOnlySoManyTokensAreRemembered(t *testing.T) {
	v := verifierOf(t, Settings{SecretFile: fileOf(t, secret)})
	for i := range maxVerified + 100 {
		requireRole(t, v, must(Sign(secret, Claims{Role: strconv.Itoa(i)})), strconv.Itoa(i))
	}
	require.Len(t, v.verified, maxVerified)
}

func BenchmarkARememberedToken(b *testing.B) {
	v, token := verifierOf(b, Settings{SecretFile: fileOf(b, secret)}), must(Sign(secret, Claims{Role: "app"}))
	b.ReportAllocs()
	for b.Loop() {
		must(v.verify(b.Context(), token))
	}
}

func TestAServerWithNoAudienceRefusesTokensForOtherApplications(t *testing.T) {
	v := verifierOf(t, Settings{SecretFile: fileOf(t, secret)})
	requireRole(t, v, must(Sign(secret, Claims{Role: "app"})), "app")
	for _, audience := range []any{"web", []string{"web", "shop"}, []int{1}} {
		requireRefused(t, v, signed(jwt.SigningMethodHS256, secret, jwt.MapClaims{"sub": "app", "aud": audience}), "set --auth-audience")
	}
}

func newTasks(t testing.TB) *parallel.Tasks {
	tasks := parallel.NewTasks(t.Context())
	t.Cleanup(tasks.Close)
	return tasks
}
