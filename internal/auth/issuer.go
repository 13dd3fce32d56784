package auth

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"golang.org/x/time/rate"
)

// keysLast is how long an issuer's keys, and a token's signature, are trusted
// without another look. A new key is fetched as soon as a token uses it.
const keysLast = 10 * time.Minute

// With a symmetric algorithm, whoever can verify a token can also make one.
var algorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
}

// An issuer verifies the JWTs of one OpenID Connect provider. It is first
// contacted for the first token, so a server starts while it is down.
type issuer struct {
	issuerEntry
	*keySource
}

// A keySource is what is known of an issuer's keys. It outlives reloads of the access file.
type keySource struct {
	client    *http.Client
	log       *slog.Logger
	verifying atomic.Int64
	failures  atomic.Int64 // of requests

	mu       sync.Mutex
	verifier *oidc.IDTokenVerifier // nil until discovery succeeds
	due      time.Time             // of the next discovery
}

// keySources are by URL. Only one reload uses them at a time.
type keySources map[string]*keySource

func newIssuer(entry issuerEntry, sources keySources, log *slog.Logger) (*issuer, error) {
	if u, err := url.Parse(entry.URL); err != nil || !trustworthy(u) {
		return nil, errors.New("its url must start with https://, or http:// on loopback, and hold no password")
	} else if entry.Audience == "" {
		return nil, errors.New("it needs an audience, or tokens meant for any other service would do")
	}
	for i, rule := range entry.Rules {
		if len(rule.Claims) == 0 {
			return nil, fmt.Errorf("rule %d needs claims: {aud: %s} matches every valid token", i+1, entry.Audience)
		} else if err := rule.check(); err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
	}
	if sources[entry.URL] == nil {
		s := &keySource{log: log.With("issuer", entry.URL)}
		s.client = &http.Client{Timeout: 10 * time.Second, Transport: issuerTransport{rate.NewLimiter(1, 10), s}}
		sources[entry.URL] = s
	}
	return &issuer{entry, sources[entry.URL]}, nil
}

// claimedIssuer returns what a JWT says its issuer is, only to choose the keys.
func claimedIssuer(token string) string {
	var claims struct {
		Issuer string `json:"iss"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return ""
	}
	return claims.Issuer
}

// verify words its own errors, since the library's can quote the token.
func (i *issuer) verify(ctx context.Context, token string) (_ *Principal, expiry time.Time, _ error) {
	const most = 256 // These callers are still strangers, and can be waiting for the issuer.
	defer i.verifying.Add(-1)
	if i.verifying.Add(1) > most {
		return nil, expiry, fmt.Errorf("%w: %d others are waiting for its issuer %s", ErrUnavailable, most, i.URL)
	}
	verifier := i.discover()
	if verifier == nil {
		return nil, expiry, fmt.Errorf("%w: its issuer %s does not answer", ErrUnavailable, i.URL)
	}
	var claims map[string]any
	failures := i.failures.Load()
	verified, err := verifier.Verify(ctx, token)
	switch _, expired := errors.AsType[*oidc.TokenExpiredError](err); {
	case expired:
		return nil, expiry, fmt.Errorf("%w: the JWT has expired", ErrUnauthenticated)
	case err != nil && i.failures.Load() > failures:
		return nil, expiry, fmt.Errorf("%w: its issuer %s does not give its keys", ErrUnavailable, i.URL)
	case err != nil || verified.Claims(&claims) != nil:
		return nil, expiry, fmt.Errorf("%w: the JWT is not signed with a key that its issuer publishes, or is not valid yet", ErrUnauthenticated)
	case !slices.Contains(verified.Audience, i.Audience):
		return nil, expiry, fmt.Errorf("%w: the JWT is not for the audience %q", ErrUnauthenticated, i.Audience)
	}
	nameClaim := cmp.Or(i.NameClaim, "sub")
	name, _ := lookUp(claims, nameClaim).(string)
	if name == "" {
		return nil, expiry, fmt.Errorf("%w: the JWT has no claim %q to name its bearer", ErrUnauthenticated, nameClaim)
	}
	principal := &Principal{Name: "jwt:" + name} // No listed principal's name has a colon.
	for _, rule := range i.Rules {
		if rule.matches(claims) {
			principal.grants = append(principal.grants, rule.Grants)
		}
	}
	return principal, verified.Expiry, nil
}

// discover returns a verifier, or nil. A fresh one has forgotten withdrawn keys;
// while the issuer is down, the old one serves on.
func (i *issuer) discover() *oidc.IDTokenVerifier {
	i.mu.Lock()
	defer i.mu.Unlock()
	if time.Now().Before(i.due) {
		return i.verifier
	}
	// The result is everyone's, so no one caller's context may cut it short.
	provider, err := oidc.NewProvider(oidc.ClientContext(context.Background(), i.client), i.URL)
	wait := time.Second
	if err == nil {
		i.verifier, wait = provider.Verifier(&oidc.Config{SkipClientIDCheck: true, SupportedSigningAlgs: algorithms}), keysLast
	} else if i.log.Warn("OIDC discovery failed", "error", fmt.Sprintf("%.300s", err)); i.verifier != nil {
		wait = time.Minute
	}
	i.due = time.Now().Add(wait)
	return i.verifier
}

func (r ruleEntry) matches(claims map[string]any) bool {
	for name, want := range r.Claims {
		if !holds(lookUp(claims, name), want) {
			return false
		}
	}
	return true
}

// lookUp finds a claim by its name, or else by a dotted path into objects.
func lookUp(claims map[string]any, name string) any {
	if value, ok := claims[name]; ok {
		return value
	}
	first, rest, dotted := strings.Cut(name, ".")
	if inner, ok := claims[first].(map[string]any); ok && dotted {
		return lookUp(inner, rest)
	}
	return nil
}

func holds(claim any, want string) bool {
	switch claim := claim.(type) {
	case string:
		return claim == want
	case bool:
		return strconv.FormatBool(claim) == want
	case float64:
		return strconv.FormatFloat(claim, 'f', -1, 64) == want
	case []any:
		return slices.ContainsFunc(claim, func(element any) bool { return holds(element, want) })
	}
	return false
}

// An issuerTransport paces requests, since any stranger's badly signed token
// causes one, and keeps redirects and the keys' URL off plain HTTP.
type issuerTransport struct {
	pace *rate.Limiter
	*keySource
}

func (t issuerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	err := errors.New("keys must come over HTTPS")
	var response *http.Response
	if trustworthy(r.URL) {
		if err = t.pace.Wait(r.Context()); err == nil {
			response, err = http.DefaultTransport.RoundTrip(r)
		}
	}
	if err != nil {
		t.failures.Add(1)
		t.log.Warn("a request to the issuer failed", "path", r.URL.Path, "error", err)
	} else if response.StatusCode >= http.StatusBadRequest {
		t.failures.Add(1)
		t.log.Warn("a request to the issuer failed", "path", r.URL.Path, "status", response.StatusCode)
	}
	return response, err
}

func trustworthy(u *url.URL) bool {
	return u.User == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http" && Loopback(u.Hostname()))
}

// Loopback reports whether a host is this one, without asking DNS.
func Loopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}
