package pandas

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
)

func FuzzEdit(f *testing.F) {
	f.Add(`{"index_columns": ["a", {"name": "r"}], "columns": [{"field_name": "a"}, null, {"field_name": 1}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		sent := arrow.NewMetadata([]string{"other", key}, []string{"kept", text})
		_ = Check(arrow.NewSchema(nil, &sent))
		same := func(name string) string { return name }
		once := Edit(Adopt(sent, sent, []string{"a"}), same)
		require.Equal(t, once, Edit(once, same))
		require.Equal(t, "kept", once.Values()[0])
	})
}
