package engine_test

import (
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/engine/internal/enginetest"
	"example.com/grebe/manifest"
)

// clone returns a server on a copy of the store.
func (s *server) clone() *server {
	c := newServer(s.t)
	for name := range s.files() {
		c.replace(name, s.bytes(name))
	}
	return c
}

func TestDamageGivesAnErrorOrTheRightValues(t *testing.T) {
	whole, rng := buildFixture(t), rand.New(rand.NewPCG(5, 6))
	want, err := whole.clone().commitAndRecite()
	require.NoError(t, err)
	kinds := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(whole.files())) {
		kind := path.Dir(name) + path.Ext(name)
		if strings.Contains(name, "/floor-") {
			kind = "floor"
		} else if strings.Contains(name, "/_index/") {
			kind = "index"
		}
		kinds[kind] = append(kinds[kind], name)
	}
	require.Len(t, kinds, 9, "two of data, and manifests, parts, floors, uploads, statistics, indexes and adopted files")
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		noticed := 0
		for trial := range max(len(kinds[kind]), 12) {
			s, name := whole.clone(), kinds[kind][trial%len(kinds[kind])]
			data := s.bytes(name)
			if at := rng.IntN(len(data)); trial == 0 {
				data = data[:at]
			} else {
				data[at] ^= 1 << rng.IntN(8)
			}
			s.replace(name, data)
			problems := s.verify()
			if strings.Contains(name, "/_data/") || kind == "index" {
				require.Contains(t, strings.Join(problems, "\n"), name, "even where no read would look")
			}
			if got, err := s.commitAndRecite(); err == nil {
				require.Equal(t, want, got, name)
			} else {
				requireError(t, err, engine.ErrCorrupt, name)
				require.Contains(t, strings.Join(problems, "\n"), name)
				noticed++
			}
		}
		require.Positive(t, noticed, kind)
	}
}

func TestAMissingFileIsDamage(t *testing.T) {
	s := withClips(t, 2)
	for name := range s.files() {
		if strings.Contains(name, "/_data/") {
			require.NoError(t, s.world.Store.Delete(t.Context(), name))
			requireError(t, errOf(enginetest.Read(t.Context(), s.another().at(0), engine.Query{})), engine.ErrCorrupt, name)
		}
	}
	require.Len(t, s.verify(), 1)
}

func TestAnUnknownFormatOrFeatureIsRefusedByName(t *testing.T) {
	for cause, header := range map[string]manifest.Header{
		"format version 2":     {Format: 2},
		`feature "encryption"`: {Format: 1, Features: []string{"encryption"}},
	} {
		s := withClips(t, 1)
		s.correct(0, "corrected")
		later := *s.world.Head(t.Context())
		later.Header, later.Version = header, 3
		data, err := manifest.Encode(&later)
		require.NoError(t, err)
		s.replace("clips/_metadata/manifest-3.avro", data)

		files := s.files()
		for _, err := range []error{errOf(s.Latest(t.Context())), errOf(s.try(upserting, batchOf(clipFields))), errOf(s.GC(t.Context(), keepNothing))} {
			requireError(t, err, engine.ErrUnsupported, cause, "manifest-3.avro")
		}
		require.Equal(t, files, s.files())
	}
}
