package picketsql_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/picket/picket/adapter/picketsql"
)

func TestStatement(t *testing.T) {
	for query, want := range map[string]string{
		"":                                                        "",
		"\n  SELECT a\r\n\tFROM  t1 ;\n":                          "SELECT a FROM t1",
		"/* trace=1 */ SELECT 1 -- it's":                          "SELECT ?",
		"SELECT '-- a', b, '/*' FROM 订单2":                         "SELECT ?, b, ? FROM 订单2",
		"a = 'it''s' OR b = ''":                                   "a = ? OR b = ?",
		`a = 'it\'s secret' OR b = 'x\\'`:                         "a = ? OR b = ?",
		`a = 'x\'secret' OR b = 'y\'z'`:                           "a = ? OR b = ?",
		`a = 'C:\' OR b = 'secret'`:                               "a = ? OR b = ?",
		`a = E'x\'y' OR b = N'x' OR x'0A'`:                        "a = ? OR b = ? OR ?",
		"a = $$it's$$ OR b = $t$ $$ $t$":                          "a = ? OR b = ?",
		"a = 'never closed":                                       "a = ?",
		"a = -1.5e-3 AND b>0xFF AND c-.5":                         "a = ? AND b>? AND c-?",
		"a = $1::int OR b = :2 OR c = @p3":                        "a = ?::int OR b = ? OR c = ?",
		"a = :name OR b = @name OR v$x":                           "a = :name OR b = @name OR v$x",
		"a IN (1,-2, 'x' , ?4)":                                   "a IN (?)",
		"a = TRUE AND b IS NOT NULL":                              "a = ? AND b IS NOT NULL",
		"SELECT \"it's 1\", `2` FROM t":                           "SELECT \"it's 1\", `2` FROM t",
		"INSERT INTO t (a, b) VALUES (1, NULL), (2, 'x'),(?, ?)":  "INSERT INTO t (a, b) VALUES (?)",
		"INSERT INTO t VALUES (1, now()), (2, now())":             "INSERT INTO t VALUES (?, now())",
		"INSERT INTO t VALUES (0)" + strings.Repeat(", (1)", 1e5): "INSERT INTO t VALUES (?)",
	} {
		if got := picketsql.Statement(query); got != want {
			t.Errorf("%.80q: got %q, want %q", query, got, want)
		}
	}
}

func TestLongStatementsStayApart(t *testing.T) {
	columns := "SELECT " + strings.Repeat("订单, ", 100)
	a, b := picketsql.Statement(columns+"x FROM a"), picketsql.Statement(columns+"x FROM b")
	if a == b || len(a) > 256 || !utf8.ValidString(a) {
		t.Errorf("got %q and %q", a, b)
	}
}

func FuzzStatementHidesAString(f *testing.F) {
	f.Add(`it's "a" \ -- /* $$`)
	f.Fuzz(func(t *testing.T, text string) {
		picketsql.Statement(text)
		query := "a = '" + strings.ReplaceAll(text, "'", "''") + "' AND b"
		if got := picketsql.Statement(query); got != "a = ? AND b" {
			t.Errorf("%q: got %q", query, got)
		}
	})
}
