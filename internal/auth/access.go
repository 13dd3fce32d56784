package auth

import (
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// Access authenticates callers by an access file, which it reloads when it changes.
type Access struct{ policy *watched[policy] }

// Open reads an access file. It contacts no issuer.
func Open(path string, log *slog.Logger) (*Access, error) {
	sources := keySources{}
	p, err := watch([]string{path}, log, func(contents [][]byte) (*policy, error) { return parsePolicy(contents[0], sources, log) })
	if err != nil {
		return nil, fmt.Errorf("reading the access file: %w", err)
	}
	return &Access{p}, nil
}

// Authenticate finds the caller by its authorization header or, only if that is
// empty, by its certificate, which must have been verified and can be nil.
func (a *Access) Authenticate(ctx context.Context, header string, certificate *x509.Certificate) (*Principal, error) {
	switch {
	case header != "":
		token, err := TokenOf(header)
		if err != nil {
			return nil, err
		}
		return a.policy.get().bearerOf(ctx, token)
	case certificate != nil:
		return a.policy.get().holderOf(certificate)
	}
	return nil, fmt.Errorf(`%w: send a token, in the header "authorization: Bearer TOKEN" or as a Basic password`, ErrUnauthenticated)
}

func (p *policy) bearerOf(ctx context.Context, token string) (*Principal, error) {
	d := digestOf(token)
	if principal := p.byToken[d]; principal != nil {
		return principal, nil
	} else if principal := p.verified.get(d); principal != nil {
		return principal, nil
	} else if strings.Count(token, ".") != 2 {
		return nil, errUnknownToken
	}
	issuer := p.issuers[claimedIssuer(token)]
	if issuer == nil {
		return nil, fmt.Errorf("%w: the JWT is not from an issuer that this server trusts", ErrUnauthenticated)
	}
	principal, expiry, err := issuer.verify(ctx, token)
	if err == nil {
		p.verified.put(d, principal, expiry)
	}
	return principal, err
}

func (p *policy) holderOf(c *x509.Certificate) (*Principal, error) {
	if time.Now().After(c.NotAfter) { // A connection can outlive its certificate.
		return nil, fmt.Errorf("%w: the client certificate has expired", ErrUnauthenticated)
	}
	var uris []string
	for _, uri := range c.URIs {
		uris = append(uris, uri.String())
	}
	names := slices.Concat(uris, c.DNSNames, c.EmailAddresses, []string{c.Subject.CommonName})
	for _, name := range names {
		if principal := p.byCertificate[name]; principal != nil {
			return principal, nil
		}
	}
	return nil, fmt.Errorf("%w: there is no token, and no principal has any of the client certificate's names %.200q", ErrUnauthenticated, names)
}
