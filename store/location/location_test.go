package location_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/testbed"
	"example.com/grebe/store/location"
)

func TestDirectoriesAreLocal(t *testing.T) {
	for _, where := range []string{t.TempDir(), "file://" + t.TempDir()} {
		require.False(t, open(t, where, location.Options{}).Remote())
	}
}

func TestRefusalsDoNotQuoteTheLocation(t *testing.T) {
	testbed.Setenv(t)
	for where, want := range map[string]string{
		"s3://key:hunter2@bucket/p":                        "credentials",
		"s3://bucket?endpoint=http://u:hunter2@localhost":  "credentials",
		"s3://bucket?endpoint=http://localhost/?k=hunter2": "credentials",
		"s3://key:hunter2/x@bucket":                        "well-formed",
		"ftp://hunter2":                                    "well-formed",
		"s3://bucket?secret=hunter2":                       "options of s3://",
		"gs://bucket?region=hunter2":                       "options of gs://",
		"s3://bucket?path-style=hunter2":                   "true or false",
		"s3://bucket?endpoint=hunter2":                     "http://",
		"s3://hunter2:9000/bucket":                         "endpoint option",
		"s3:///hunter2":                                    "s3://bucket",
		"s3://bucket/a/../b":                               "valid prefix",
	} {
		_, err := location.Open(t.Context(), where, location.Options{})
		require.ErrorContains(t, err, want, where)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
