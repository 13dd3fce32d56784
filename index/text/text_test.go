package text

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/grebe/index/terms"
)

func analyzed(l Language, text string) string {
	var all []string
	l.analyzer().each(text, func(term []byte, position uint32) { all = append(all, fmt.Sprintf("%s@%d", term, position)) })
	return strings.Join(all, " ")
}

func TestTerms(t *testing.T) {
	for text, want := range map[string]string{
		"A red-hot CAR, it's 3.14!": "a@0 red@1 hot@2 car@3 it's@4 3.14@5",
		"_ ... __init__":            "__init__@0",
		"Straße STRASSE ΟΔΟΣ οδός":  "strasse@0 strasse@1 οδοσ@2 οδόσ@3",
		"cafe\u0301 CAFÉ ﬁn Ｇｏ ㎒":   "café@0 café@1 fin@2 go@3 mhz@4",
		"it’s co\u00adop a\u200bb":  "it's@0 coop@1 a@2 b@3",
		"東京都、ｶｰ":                    "東@0 東京@0 京@1 京都@1 都@2 カ@3 カー@3 ー@4",
		"BMW의 차":                    "bmw@0 의@1 차@2",
		"รถสี":                      "ร@0 รถ@0 ถ@1 ถสี@1 สี@2",
		"bad\xffbyte 🚗❤️":           "bad@0 byte@1 🚗@2 ❤@3",
		"Acme™ İstanbul 👍🏽":         "acme@0 istanbul@1 👍@2",
		"":                          "",
	} {
		require.Equal(t, want, analyzed(None, text), text)
	}
}

func TestStems(t *testing.T) {
	require.Equal(t, "the@0 dog@1 run@2 run@3", analyzed("english", "The dog’s running runs"))
	require.Equal(t, "haus@0 haus@1", analyzed("german", "Häuser Haus"))
	require.Equal(t, "машин@0 машин@1", analyzed("russian", "Машины машина"))
	require.ErrorContains(t, Language("klingon").Check(), "english")
}

func TestQueries(t *testing.T) {
	q, err := None.Parse(`big "Red car" red 5" tall`, false)
	require.NoError(t, err)
	require.Equal(t, "[{big 1 false} {red 2 true} {car 1 true} {5 1 false} {tall 1 false}] [[{1 0} {2 1}]]", fmt.Sprint(q.Terms, q.Phrases))
	curly, err := None.Parse(`big “Red car” red 5" tall`, false)
	require.NoError(t, err)
	require.Equal(t, q, curly)
	q, err = None.Parse("京住", true)
	require.NoError(t, err)
	require.Equal(t, "[{京 1 true} {京住 1 false} {住 1 true}]", fmt.Sprint(q.Terms))
	_, err = None.Parse(strings.Repeat("a ", MaxQueryTerms+1), false)
	require.ErrorContains(t, err, "1025 terms")
}

func TestOddTextTakesLinearTime(t *testing.T) {
	for _, unit := range []string{"\u0301", "a\u0301", "a.", "1,", "🇩", "👩\u200d", " ", "_", "カ", "한a", "א\"", "ี", "'\u0301"} {
		start := time.Now()
		Language("english").analyzer().each("a"+strings.Repeat(unit, 100_000), func([]byte, uint32) {})
		require.Less(t, time.Since(start), 3*time.Second, "%+q", unit)
	}
}

func FuzzTerms(f *testing.F) {
	f.Add("Häuser l'été 東京 \u0301รถ\xff İstanbul'da " + strings.Repeat("é", 200))
	f.Fuzz(func(t *testing.T, text string) {
		for l := range stemmers {
			last := uint32(0)
			l.analyzer().each(text, func(term []byte, position uint32) {
				require.True(t, len(term) > 0 && len(term) <= terms.MaxKey && position >= last, "%s: %q at %d", l, term, position)
				last = position
			})
		}
	})
}
