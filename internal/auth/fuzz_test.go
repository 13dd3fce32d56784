package auth

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzHeader(f *testing.F) {
	for _, header := range []string{"Bearer a.e30.c", "Basic dTpw", "bearer  x"} {
		f.Add(header)
	}
	nobody, err := parsePolicy([]byte("principals: []"), keySources{}, slog.New(slog.DiscardHandler))
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, header string) {
		token, err := TokenOf(header)
		if err == nil {
			_, err = nobody.bearerOf(t.Context(), token)
		}
		require.ErrorIs(t, err, ErrUnauthenticated)
	})
}

// FuzzAccessFile only parses, and so contacts no issuer.
func FuzzAccessFile(f *testing.F) {
	f.Add("principals: [{name: a, certificates: [b], read: ['c*']}]", "clips")
	f.Fuzz(func(t *testing.T, text, table string) {
		p, err := parsePolicy([]byte(text), keySources{}, slog.New(slog.DiscardHandler))
		if err != nil {
			require.False(t, strings.Contains(err.Error(), "`") && secretPattern.MatchString(err.Error()))
			return
		}
		for _, principal := range p.byCertificate {
			require.True(t, principal.May(Read, table) || !principal.May(Admin, table))
		}
	})
}
