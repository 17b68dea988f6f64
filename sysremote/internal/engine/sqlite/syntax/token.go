// Package syntax takes apart as much of SQLite's SQL as replication needs: the
// parts of a table, an index and a trigger, and the names in an expression.
// It expects what SQLite has accepted, or is about to judge.
package syntax

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// Dialect returns how SQLite reads SQL.
func Dialect() sqltoken.Dialect {
	return sqltoken.Dialect{BracketNames: true, BacktickNames: true, FlatComments: true, ParameterSigns: "?:@$#"}
}

type (
	// Token is the tokenizer's.
	Token = sqltoken.Token
	// Tokens are a stretch of SQL.
	Tokens = sqltoken.Tokens
	// A Reference is a name in an expression that may be a column's.
	Reference = sqltoken.Reference
)

// The kinds of token that SQLite's engine tells apart.
const (
	Quoted   = sqltoken.Quoted
	String   = sqltoken.String
	Variable = sqltoken.Parameter
)

// Scan cuts SQLite's SQL into tokens.
func Scan(sql string) Tokens { return Dialect().Scan(sql) }

// Same reports whether two texts differ only in space, comments and the spelling of names.
func Same(a, b string) bool {
	return a == b || slices.EqualFunc(Scan(a), Scan(b), func(x, y Token) bool {
		return x.Text == y.Text || x.IsName() && y.IsName() && catalog.SameName(x.Name(), y.Name())
	})
}

// Quote returns a name as standard SQL writes it.
func Quote(name string) string { return sqltoken.QuoteName(name) }

// Column returns a name for use in an expression. In double quotes, a column
// that is gone would be taken for a string.
func Column(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Text returns a string literal.
func Text(s string) string { return sqltoken.QuoteString(s) }
