package auth

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/pulsub/pulsub/internal/base/keyfile"
)

const (
	// MinSecretBytes is what HS256 needs, by RFC 7518. Pulsar refuses less too.
	MinSecretBytes = 32
	minRSABits     = 2048
)

// fromBase64 is nil unless the text is base64, bare or as Pulsar's data: URL.
func fromBase64(text []byte) []byte {
	encoded := string(keyfile.Trim(text))
	if _, data, found := strings.Cut(encoded, ";base64,"); found && strings.HasPrefix(encoded, "data:") {
		encoded = data
	}
	encoded = strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(encoded, "="))
	decoded, err := base64.RawStdEncoding.DecodeString(encoded)
	if err != nil {
		return nil
	}
	return decoded
}

// ParseSecret gives the HMAC keys that a file can stand for, the one to sign with first. Pulsar decodes
// base64 that is in its configuration, and takes a file's bytes as they are, so tokens of both kinds exist.
func ParseSecret(content []byte) (keys [][]byte, err error) {
	if _, err := ParsePublicKeys(content); err == nil || bytes.Contains(keyfile.Trim(content), []byte("-----BEGIN ")) {
		return nil, errors.New("this is one of a pair of keys, not a secret: anyone who has a public key could sign with it")
	}
	for _, key := range [][]byte{fromBase64(content), content, keyfile.Trim(content)} {
		isRepeat := len(keys) > 0 && bytes.Equal(key, keys[len(keys)-1])
		if len(key) >= MinSecretBytes && !isRepeat {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("a secret needs at least %d bytes: make one with pulsub token create-secret", MinSecretBytes)
	}
	return keys, nil
}

// derIn gives the keys that a file may hold: its PEM blocks, its base64 decoded, or else itself.
func derIn(content []byte) (all [][]byte) {
	for block, rest := pem.Decode(keyfile.Trim(content)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "EC PARAMETERS" { // OpenSSL writes them before the key.
			all = append(all, block.Bytes)
		}
	}
	if len(all) > 0 {
		return all
	}
	if decoded := fromBase64(content); len(decoded) > 0 {
		return [][]byte{decoded}
	}
	return [][]byte{content}
}

// ParsePublicKeys reads one key in DER, as Pulsar writes it, or several keys or certificates in PEM.
func ParsePublicKeys(content []byte) (keys []any, err error) {
	for _, der := range derIn(content) {
		key, err := parsePublicKey(der)
		if err == nil {
			err = checkPublicKey(key)
		}
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func parsePublicKey(der []byte) (any, error) {
	if key, err := x509.ParsePKIXPublicKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PublicKey(der); err == nil {
		return key, nil
	}
	if certificate, err := x509.ParseCertificate(der); err == nil {
		return certificate.PublicKey, nil
	}
	if _, err := ParsePrivateKey(der); err == nil {
		return nil, errors.New("this is the private key, which the server does not need: give it the public one")
	}
	return nil, errors.New("this is not a public key or a certificate, in DER or PEM")
}

func checkPublicKey(key any) error {
	switch key := key.(type) {
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits < minRSABits {
			return fmt.Errorf("an RSA key needs at least %d bits, and this has %d", minRSABits, bits)
		}
		return nil
	case *ecdsa.PublicKey, ed25519.PublicKey:
		return nil
	}
	return errors.New("only RSA, ECDSA and Ed25519 public keys can check tokens")
}

// ParsePrivateKey reads a key in DER, as Pulsar writes it, or in PEM.
func ParsePrivateKey(content []byte) (any, error) {
	der := derIn(content)[0]
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errors.New("this is not a private key without a passphrase, in DER or PEM")
}
