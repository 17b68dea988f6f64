package statement

import "example.org/dbremote/sysremote/internal/sqltoken"

// Rewrite renames the table t and its columns in one expression.
func Rewrite(d sqltoken.Dialect, sql, newTable string, columns map[string]string) string {
	return renames{table: "t", newTable: newTable, columns: columns}.rewrite(d, sql)
}
