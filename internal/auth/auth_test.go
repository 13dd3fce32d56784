package auth

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func open(t *testing.T, text string) (_ *Access, rewrite func(string), log *bytes.Buffer) {
	path, log := filepath.Join(t.TempDir(), "access.yaml"), new(bytes.Buffer)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	a, err := Open(path, slog.New(slog.NewTextHandler(log, nil)))
	require.NoError(t, err)
	return a, func(text string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		a.policy.due.Store(new(time.Time))
	}, log
}

func TestPatternsMatchLikeRegularExpressions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, name := rapid.StringMatching(`[ab*]{1,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab]{1,6}`).Draw(t, "name")
		require.Equal(t, regexp.MustCompile("^"+strings.ReplaceAll(pattern, "*", ".*")+"$").MatchString(name), match(pattern, name))
	})
}

func TestATokenIsAcceptedInEveryForm(t *testing.T) {
	token, hash := NewToken()
	other, _ := NewToken()
	a, _, _ := open(t, fmt.Sprintf("principals: [{name: ada, tokens: [%q], write: [clips*]}]", hash))
	pair := []byte("ab:" + token)
	for _, header := range []string{"Bearer " + token, "bearer  " + token, "Basic " + base64.StdEncoding.EncodeToString(pair), "Basic " + base64.RawStdEncoding.EncodeToString(pair)} {
		p, err := a.Authenticate(t.Context(), header, nil)
		require.NoError(t, err)
		require.Equal(t, []bool{true, true, false, false, false},
			[]bool{p.May(Read, "clips"), p.May(Write, "clips2"), p.May(Admin, "clips"), p.May(Read, "clip"), p.May(0, "clips")})
	}
	for _, header := range []string{"", token, "Bearer", "Bearer " + hash, "Bearer " + other, "Basic " + token, "Digest " + token} {
		_, err := a.Authenticate(t.Context(), header, nil)
		require.ErrorIs(t, err, ErrUnauthenticated)
		require.NotContains(t, err.Error(), tokenPrefix)
	}
}

func TestAnEditTakesEffectUnlessItIsBroken(t *testing.T) {
	token, hash := NewToken()
	a, rewrite, log := open(t, fmt.Sprintf("principals: [{name: ada, tokens: [%q]}]", hash))
	for _, broken := range []string{"", "principals: " + token, token + ": 1", fmt.Sprintf("principals: [{name: ada, tokens: [%s]}]", token)} {
		rewrite(broken)
		_, err := a.Authenticate(t.Context(), "Bearer "+token, nil)
		require.NoError(t, err)
	}
	require.Equal(t, 4, strings.Count(log.String(), "cannot reload"))
	require.NotContains(t, log.String(), token[len(tokenPrefix):][:8])
	rewrite("principals: []")
	_, err := a.Authenticate(t.Context(), "Bearer "+token, nil)
	require.ErrorIs(t, err, ErrUnauthenticated)
}

func TestMistakesInTheFileAreNamed(t *testing.T) {
	_, hash := NewToken()
	for text, want := range map[string]string{
		"principals: [{name: a, reed: [t]}]":                                                   "reed",
		"principals: [{name: a}, {name: a}]":                                                   "twice",
		"principals: [{name: a, read: ['t?']}]":                                                "can match no table",
		fmt.Sprintf("principals: [{name: a, tokens: [%q]}, {name: b, tokens: [%[1]q]}]", hash): "already belongs",
		"issuers: [{url: 'http://id.invalid', audience: g}]":                                   "https://",
		"issuers: [{url: 'https://id.invalid'}]":                                               "audience",
		"issuers: [{url: 'https://id.invalid', audience: g, rules: [{admin: ['*']}]}]":         "needs claims",
	} {
		_, err := parsePolicy([]byte(text), keySources{}, slog.New(slog.DiscardHandler))
		require.ErrorContains(t, err, want)
	}
}
