package like_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/expr/like"
)

func TestMatchAgreesWithRegexp(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	random := func(parts ...string) (s string) {
		for range rng.IntN(7) {
			s += parts[rng.IntN(len(parts))]
		}
		return s
	}
	translate := strings.NewReplacer("!%", "%", "%", ".*", "_", ".")
	for range 2000 {
		pattern := random("%", "%", "_", "a", "é", "!%")
		want := regexp.MustCompile("^" + translate.Replace(pattern) + "$")
		p, err := like.Compile(pattern, '!', false)
		require.NoError(t, err)
		prefix, enough := p.Prefix()
		for range 30 {
			s := random("a", "a", "é", "%")
			match, starts := p.Match(s), strings.HasPrefix(s, prefix)
			require.Equal(t, want.MatchString(s), match, "%q LIKE %q", s, pattern)
			require.True(t, match == starts || starts && !enough, "%q LIKE %q", s, pattern)
		}
	}
}

func TestMatchDoesNotBacktrack(t *testing.T) {
	wild := strings.Repeat("_", like.MaxWildPiece-1)
	p, err := like.Compile(strings.Repeat("%a_", 1000)+"%"+wild+"b%", like.NoEscape, false)
	require.NoError(t, err)
	text := strings.Repeat("a", 1<<20)
	require.False(t, p.Match(text))
	require.True(t, p.Match(text+"b"))

	_, err = like.Compile("%"+wild+"ab%", like.NoEscape, false)
	require.ErrorContains(t, err, "at most 64 characters")
}

func FuzzMatch(f *testing.F) {
	f.Add("a%_é!%", "abcé%")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		if p, err := like.Compile(pattern, '!', false); err == nil && p.Match(text) {
			prefix, _ := p.Prefix()
			require.True(t, strings.HasPrefix(text, prefix))
		}
	})
}
