package auth

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var encode = base64.RawURLEncoding.EncodeToString

type claims = map[string]any

// A provider is an OpenID Connect issuer on loopback.
type provider struct {
	*httptest.Server
	key      atomic.Pointer[ed25519.PrivateKey]
	down     atomic.Bool
	requests atomic.Int64
}

func newProvider(t *testing.T) *provider {
	p := &provider{}
	p.rotate()
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if p.requests.Add(1); p.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if r.URL.Path == "/keys" {
			fmt.Fprintf(w, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": %q}]}`, encode(p.key.Load().Public().(ed25519.PublicKey)))
		} else {
			fmt.Fprintf(w, `{"issuer": "http://%s", "jwks_uri": "http://%[1]s/keys"}`, r.Host)
		}
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *provider) rotate() {
	_, key, _ := ed25519.GenerateKey(nil)
	p.key.Store(&key)
}

func (p *provider) bearer(changes claims) string {
	all := claims{"iss": p.URL, "aud": "grebe", "sub": "ada", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, changes)
	payload, _ := json.Marshal(all)
	signed := encode([]byte(`{"alg": "EdDSA"}`)) + "." + encode(payload)
	return "Bearer " + signed + "." + encode(ed25519.Sign(*p.key.Load(), []byte(signed)))
}

func (p *provider) trusted(t *testing.T) *Access {
	a, _, _ := open(t, fmt.Sprintf(`issuers: [{url: %q, audience: grebe, rules: [
  {claims: {aud: grebe}, read: [public]}, {claims: {realm.groups: ml, verified: "true"}, write: [clips]}]}]`, p.URL))
	return a
}

func TestClaimsGiveRights(t *testing.T) {
	p := newProvider(t)
	a := p.trusted(t)
	for _, verified := range []bool{true, false} {
		header := p.bearer(claims{"realm": claims{"groups": []string{"web", "ml"}}, "verified": verified})
		principal, err := a.Authenticate(t.Context(), header, nil)
		require.NoError(t, err)
		require.Equal(t, "jwt:ada", principal.Name)
		require.True(t, principal.May(Read, "public"))
		require.Equal(t, verified, principal.May(Write, "clips"))
		again, err := a.Authenticate(t.Context(), header, nil)
		require.NoError(t, err)
		require.Same(t, principal, again, "a token is verified once")
	}
	require.EqualValues(t, 2, p.requests.Load())

	p.rotate()
	_, err := a.Authenticate(t.Context(), p.bearer(nil), nil)
	require.NoError(t, err)
}

func TestBadJWTsAreRefused(t *testing.T) {
	p, stranger := newProvider(t), newProvider(t)
	a, parts := p.trusted(t), strings.Split(p.bearer(nil), ".")
	for header, want := range map[string]string{
		p.bearer(claims{"exp": time.Now().Add(-time.Minute).Unix()}):        "expired",
		p.bearer(claims{"exp": nil}):                                        "JWT",
		p.bearer(claims{"nbf": time.Now().Add(time.Hour).Unix()}):           "not valid yet",
		p.bearer(claims{"aud": "another"}):                                  "audience",
		p.bearer(claims{"sub": ""}):                                         "name its bearer",
		stranger.bearer(nil):                                                "not from an issuer",
		stranger.bearer(claims{"iss": p.URL}):                               "not signed",
		"Bearer " + encode([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".": "not signed",
	} {
		_, err := a.Authenticate(t.Context(), header, nil)
		require.ErrorIs(t, err, ErrUnauthenticated)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "eyJ")
	}
	require.Zero(t, stranger.requests.Load())
}

func TestAnIssuerThatIsDownIsNotTheCallersFault(t *testing.T) {
	p := newProvider(t)
	p.down.Store(true)
	a := p.trusted(t)
	_, err := a.Authenticate(t.Context(), p.bearer(nil), nil)
	require.ErrorIs(t, err, ErrUnavailable)

	p.down.Store(false)
	a.policy.get().issuers[p.URL].due = time.Time{}
	_, err = a.Authenticate(t.Context(), p.bearer(nil), nil)
	require.NoError(t, err)
}

func TestKnownKeysServeThroughAnOutageAndAReload(t *testing.T) {
	p := newProvider(t)
	text := fmt.Sprintf(`issuers: [{url: %q, audience: grebe, rules: [{claims: {level: 5}, read: [clips]}]}]`, p.URL)
	a, rewrite, _ := open(t, text)
	_, err := a.Authenticate(t.Context(), p.bearer(nil), nil)
	require.NoError(t, err)

	p.down.Store(true)
	rewrite(text + " # edited")
	principal, err := a.Authenticate(t.Context(), p.bearer(claims{"level": 5}), nil)
	require.NoError(t, err)
	require.True(t, principal.May(Read, "clips"))
	p.rotate()
	_, err = a.Authenticate(t.Context(), p.bearer(nil), nil)
	require.ErrorIs(t, err, ErrUnavailable)
}
