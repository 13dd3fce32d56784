package location

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzParse(f *testing.F) {
	f.Add("s3://bucket/a/b?endpoint=http://localhost:7070&region=r")
	f.Add("gs://user:secret@bucket")
	f.Fuzz(func(t *testing.T, location string) {
		if a, err := parse(location); err == nil {
			endpoint, err := url.Parse(a.options.Get("endpoint"))
			require.NoError(t, err)
			require.Nil(t, endpoint.User)
			require.NotEmpty(t, a.bucket)
		}
	})
}

func TestAMistypedURLIsNotADirectory(t *testing.T) {
	for _, location := range []string{"s3:/bucket/prefix", "gs:bucket", "S3:/bucket"} {
		_, err := Open(t.Context(), location, Options{})
		require.ErrorContains(t, err, "two slashes")
	}
}
