package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"strings"

	"github.com/pulsub/pulsub/internal/base/keyfile"
)

// maxBundle holds a system's whole list of authorities several times over.
const maxBundle = 4 << 20

var errNoCertificate = errors.New("the file must hold a certificate in PEM, which begins with -----BEGIN CERTIFICATE-----")

// Trusting is for a client that trusts the authorities in a file, beside the system's.
func Trusting(file string) (*tls.Config, error) {
	text, err := keyfile.ReadUpTo(file, maxBundle)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(keyfile.Trim(text)) {
		return nil, errNoCertificate
	}
	return &tls.Config{RootCAs: roots}, nil
}

// Expecting is for a client that wants the server with the certificate in a file, at whatever address.
func Expecting(file string) (*tls.Config, error) {
	text, err := keyfile.Read(file)
	if err != nil {
		return nil, err
	}
	block, rest := pem.Decode(keyfile.Trim(text))
	for block != nil && block.Type != "CERTIFICATE" {
		block, rest = pem.Decode(rest)
	}
	if block == nil {
		return nil, errNoCertificate
	}
	leaf, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(leaf)
	if len(leaf.DNSNames) > 0 {
		config.ServerName = strings.Replace(leaf.DNSNames[0], "*", "any", 1)
	} else if len(leaf.IPAddresses) > 0 {
		config.ServerName = leaf.IPAddresses[0].String()
	}
	return config, nil
}
