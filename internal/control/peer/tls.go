package peer

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"time"
)

// A server's certificate names what its clients call it, seldom a replica's own address. So a replica that calls another
// asks, by offering this application protocol, for a certificate whose key both derive from their secret.
const (
	replicaProtocol = "pulsub-replica"
	// handshakeTimeout allows for a replica that all of its clients reconnect to at once.
	handshakeTimeout = 10 * time.Second
)

// replicaKey is the same in every release, since replicas of two meet in an upgrade.
func replicaKey(secret []byte) ed25519.PrivateKey {
	seed := hmac.New(sha256.New, secret)
	seed.Write([]byte("pulsub replica TLS key"))
	return ed25519.NewKeyFromSeed(seed.Sum(nil))
}

// ServerTLS shows other replicas the installation's certificate, and everyone else the one that public gives.
func (n *Network) ServerTLS(public func() *tls.Certificate) (*tls.Config, error) {
	// Only the key is checked, so the dates mean nothing.
	template := &x509.Certificate{Subject: pkix.Name{CommonName: replicaProtocol}, NotBefore: time.Now(), NotAfter: time.Now().AddDate(100, 0, 0)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, n.key.Public(), n.key)
	if err != nil {
		return nil, err
	}
	own := &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: n.key}
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if slices.Contains(hello.SupportedProtos, replicaProtocol) {
				return own, nil
			}
			return public(), nil
		},
	}, nil
}

// dialTLS fails as a dial does, by which callers know that nothing was sent.
func (n *Network) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	plain, err := n.transport.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address) // It has just been dialled.
	conn := tls.Client(plain, &tls.Config{
		ServerName: host, NextProtos: []string{replicaProtocol, "http/1.1"},
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection takes its place.
		VerifyConnection:   func(state tls.ConnectionState) error { return n.verifyServer(host, state.PeerCertificates) },
	})
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = plain.Close()
		return nil, &net.OpError{Op: "dial", Net: network, Addr: plain.RemoteAddr(), Err: err}
	}
	return conn, nil
}

// verifyServer takes a replica, or a proxy in front of one with a certificate that the system trusts for that host.
func (n *Network) verifyServer(host string, chain []*x509.Certificate) error {
	if key, ok := chain[0].PublicKey.(ed25519.PublicKey); ok && key.Equal(n.key.Public()) {
		return nil
	}
	options := x509.VerifyOptions{DNSName: host, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("it is not a replica of this installation, and its certificate is not trusted: %w", err)
	}
	return nil
}
