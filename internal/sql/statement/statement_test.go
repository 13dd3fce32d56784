package statement

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/expr"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	st, err := Parse(text)
	require.NoError(t, err)
	return st.Body.(*T)
}

func TestFragmentsEndWhereSQLsDo(t *testing.T) {
	u := parse[Update](t, `UPDATE t SET a = f(1, ?) IS DISTINCT FROM s.from, b = {'x': [?, E'\', where']} -- c = 1
		FROM (SELECT $q$ where $q$ WHERE ?) s WHERE "where" /* ; */ ;`)
	var parts []string
	for _, f := range []Fragment{u.Set[0].Value, u.Set[1].Value, u.Others, u.Where} {
		parts = append(parts, strings.Join(strings.Fields(f.String()), " "))
	}
	require.Equal(t, []string{
		"f(1, $1 ) IS DISTINCT FROM s.from", `{'x': [ $2 , E'\', where']}`, "(SELECT $q$ where $q$ WHERE $3 ) s", `"where"`,
	}, parts)
}

func TestOnlyPlainQueriesArePlain(t *testing.T) {
	for _, text := range []string{
		"SELECT DISTINCT a FROM t", "SELECT a isnull FROM t", "SELECT a FROM t JOIN u USING (a)", "SELECT a FROM t, u", "FROM t SELECT a",
		"SELECT * EXCLUDE (a) FROM t", "SELECT a FROM t USING SAMPLE 1", "SELECT a FROM t TABLESAMPLE 1", "SELECT a FROM t x(b)",
		"SELECT a FROM t WHERE a ORDER BY a", "SELECT a FROM t LIMIT 1 OFFSET 1", "SELECT a FROM f(1)", "SELECT a.b.c FROM t",
		"SELECT count(*) OVER () FROM t", "SELECT count(*) FILTER (a) FROM t", "SELECT x: a FROM t", "SELECT DATE '2024-01-01' FROM t",
	} {
		require.Nil(t, parse[Query](t, text).Plain, text)
	}
}

func TestSplit(t *testing.T) {
	for script, want := range map[string][]string{
		"a; ';' -- ;\n;; /* ; */ b": {"a", "';' -- ;\n", "b"},
		"a; -- done":                {"a", ""},
		"a; b 'open;":               {"a", "b 'open;"},
		"a; /* open;":               {"a", "/* open;"},
	} {
		statements, rest := Split(script)
		require.Equal(t, want, append(statements, rest))
	}
}

func TestTypeNamesComeBack(t *testing.T) {
	names := []string{`STRUCT("a""b" FLOAT[3][], "m" MAP(VARCHAR, DECIMAL(38,38)))[2]`, "INTERVAL"}
	for _, dt := range expr.Scalars {
		names = append(names, TypeName(dt))
	}
	for _, name := range names {
		require.Equal(t, name, TypeName(ParseType(name)))
	}
	for _, bad := range []string{"", "UUID", "FLOAT[0]", "DECIMAL(2,3)", "INT" + strings.Repeat("[]", 100), "STRUCT(a INT, A INT)"} {
		require.Nil(t, ParseType(bad), bad)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"SELECT a b, t.* FROM s.t WHERE a = $x LIMIT $y", "INSERT INTO t (a) VALUES (?), (DEFAULT)", "DELETE FROM t USING u WHERE ?1",
		"CREATE TABLE t (a MAP(INT, STRUCT(b FLOAT[2])) NOT NULL, PRIMARY KEY (a))", "ALTER TABLE t ALTER a TYPE DECIMAL(3, 1)", "EXPLAIN",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		Split(text)
		if st, err := Parse(text); err == nil {
			if q, ok := st.Body.(*Query); ok {
				again, err := Parse("EXPLAIN " + q.String())
				require.NoError(t, err)
				require.Len(t, again.Body.(*Query).Tokens, len(q.Tokens))
			}
		}
	})
}
