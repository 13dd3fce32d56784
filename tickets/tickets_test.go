package tickets

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
)

func FuzzAReadSurvivesEncoding(f *testing.F) {
	for _, seed := range []string{
		`{"table": "t", "version": 7, "columns": [], "filter": "a > '\"'", "ranges": [[0, 9223372036854775807]], "limit": 0}`,
		`{"table": "t", "version": "train-v1", "rows": [ 9007199254740993 , -1,7 ], "missing": "skip"}`,
		`{"table": "t", "rows": [], "keys": [[1, "a"], {"k": 1.50}], "as_of": "2027-01-02T03:04:05.678+09:00"}`,
		`{"table": "t", "rows": null, "pending": {"column": "v", "producer": "m"}, "partitions": 64, "since": 3}`,
		`{"table": "t", "rows": ["1,2"]}`, `{"table": "t", "rows": [[1]]}`, `{"table": "t", "table": "u"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := Parse[Read](data)
		if err != nil {
			require.ErrorIs(t, err, engine.ErrInvalid)
			return
		}
		encoded, err := Encode(first)
		require.NoError(t, err)
		second, err := Parse[Read](encoded)
		require.NoError(t, err)
		again, err := Encode(second)
		require.NoError(t, err)
		require.Equal(t, string(encoded), string(again))
		require.Equal(t, first.Rows, second.Rows)
		require.Equal(t, first.Columns, second.Columns)
	})
}

func TestRowIDsAreExactAndEmptyIsNotAbsent(t *testing.T) {
	for text, want := range map[string]RowIDs{"[ 9007199254740993,\n0 ]": {1<<53 + 1, 0}, "[ ]": {}, "null": nil} {
		r, err := Parse[Read]([]byte(`{"table": "t", "rows": ` + text + `}`))
		require.NoError(t, err)
		require.Equal(t, want, r.Rows)
	}
}

func TestHugeRetentionsDoNotOverflow(t *testing.T) {
	require.Greater(t, duration(new(1e300)).Hours(), 800_000.0)
	require.Negative(t, *duration(new(-1e300)))
}
