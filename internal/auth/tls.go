package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
)

// ServerTLS returns a configuration whose new connections use what the PEM files
// hold then. If clientCA is not empty, every client needs a certificate from it.
func ServerTLS(cert, key, clientCA string, log *slog.Logger) (*tls.Config, error) {
	paths := []string{cert, key}
	if clientCA != "" {
		paths = append(paths, clientCA)
	}
	current, err := watch(paths, log, func(pem [][]byte) (*tls.Config, error) {
		pair, err := tls.X509KeyPair(pem[0], pem[1])
		// A resumed session would outlive a change of certificates.
		config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
		if err == nil && clientCA != "" {
			config.ClientAuth = tls.RequireAndVerifyClientCert
			config.ClientCAs, err = poolOf(pem[2])
		}
		return config, err
	})
	if err != nil {
		return nil, fmt.Errorf("setting up TLS: %w", err)
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current.get(), nil }}, nil
}

// ClientTLS returns a configuration that trusts ca, or if that is empty the
// system's authorities, and presents cert if it is not empty.
func ClientTLS(ca, cert, key string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, err
		}
		if config.RootCAs, err = poolOf(pem); err != nil {
			return nil, fmt.Errorf("%s: %w", ca, err)
		}
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("reading the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func poolOf(pem []byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, errors.New("the authority's file has no PEM certificate")
	}
	return pool, nil
}
