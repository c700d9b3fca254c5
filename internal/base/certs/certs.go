// Package certs reads TLS certificates from files: the server's own, which may change while it runs, and those that a client trusts.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsub/pulsub/internal/base/keyfile"
)

// lookEvery is how often, at most, a handshake looks at the files.
const lookEvery = time.Second

// Pair is a certificate and its key, as their files last held them in working order.
type Pair struct {
	certFile, keyFile string
	logger            *slog.Logger
	current           atomic.Pointer[tls.Certificate]

	// looking guards the rest.
	looking         sync.Mutex
	lookedAt        time.Time
	certPEM, keyPEM []byte
	// complaint is the last failure that was logged.
	complaint string
}

// Load fails unless the files hold a pair now.
func Load(certFile, keyFile string, logger *slog.Logger) (*Pair, error) {
	p := &Pair{certFile: certFile, keyFile: keyFile, logger: logger, lookedAt: time.Now()}
	return p, p.read()
}

// Current gives the pair for a handshake. It goes by the files' contents, so they may be replaced in any way.
func (p *Pair) Current() *tls.Certificate {
	if p.looking.TryLock() {
		defer p.looking.Unlock()
		if time.Since(p.lookedAt) >= lookEvery {
			p.reload()
		}
	}
	return p.current.Load()
}

func (p *Pair) reload() {
	err := p.read()
	p.lookedAt = time.Now()
	if err == nil {
		p.complaint = ""
	} else if err.Error() != p.complaint {
		p.complaint = err.Error()
		p.logger.Warn("the TLS files have changed but cannot be used; keeping the last certificate", "error", err)
	}
}

func (p *Pair) read() error {
	certPEM, err := keyfile.Read(p.certFile)
	if err != nil {
		return fmt.Errorf("tls-cert-file: %w", err)
	}
	keyPEM, err := keyfile.Read(p.keyFile)
	if err != nil {
		return fmt.Errorf("tls-key-file: %w", err)
	}
	isFirst := p.current.Load() == nil
	if !isFirst && bytes.Equal(certPEM, p.certPEM) && bytes.Equal(keyPEM, p.keyPEM) {
		return nil
	}
	pair, err := parse(keyfile.Trim(certPEM), keyfile.Trim(keyPEM))
	if err != nil {
		return fmt.Errorf("tls-cert-file and tls-key-file must hold a certificate and its unencrypted key, in PEM: %w", err)
	}
	if expiry := pair.Leaf.NotAfter; time.Now().After(expiry) {
		if !isFirst {
			return fmt.Errorf("tls-cert-file: the certificate expired at %s", expiry.Format(time.RFC3339))
		}
		p.logger.Warn("the TLS certificate has expired, so clients will refuse it", "expired", expiry)
	}
	p.certPEM, p.keyPEM = certPEM, keyPEM
	p.current.Store(&pair)
	p.logger.Info("loaded the TLS certificate", "subject", pair.Leaf.Subject.String(), "expires", pair.Leaf.NotAfter)
	return nil
}

func parse(certPEM, keyPEM []byte) (tls.Certificate, error) {
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return pair, err
	}
	// crypto/tls skips a block that has no end, and would serve the chain without it.
	if bytes.Count(certPEM, []byte("-----BEGIN CERTIFICATE")) != len(pair.Certificate) {
		return pair, errors.New("a certificate of the chain is cut short")
	}
	pair.Leaf, err = x509.ParseCertificate(pair.Certificate[0])
	return pair, err
}
