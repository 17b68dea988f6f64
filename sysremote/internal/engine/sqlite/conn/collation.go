package conn

import (
	"cmp"
	"errors"
	"strings"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

// DefineTable runs a CREATE TABLE or an ALTER TABLE whose columns may name collations of the application's. Each is
// defined only for this statement, so that SQLite goes on refusing whatever would compare or index by it.
func DefineTable(c *Conn, sql string) error {
	return withAnyCollation(c, func() error { return c.Run(sql) })
}

// CompilesTable is [Conn.Compiles] for such a statement.
func CompilesTable(c *Conn, sql string) error {
	return withAnyCollation(c, func() error { return c.Compiles(sql) })
}

func withAnyCollation(c *Conn, do func() error) error {
	err := do()
	e, ok := errors.AsType[*Error](err)
	if !ok || e.code != lib.SQLITE_ERROR_MISSING_COLLSEQ || e.running {
		return err
	}
	name := strings.TrimPrefix(e.Message, "no such collation sequence: ")
	if c.lent[name] {
		return err
	}
	if err := setCollation(c, name, addressOf(allEqual)); err != nil {
		return err
	}
	c.lent[name] = true
	defer delete(c.lent, name)
	return cmp.Or(withAnyCollation(c, do), setCollation(c, name, 0))
}

func setCollation(c *Conn, name string, compare uintptr) error {
	text, err := libc.CString(name)
	if err != nil {
		return c.noMemory()
	}
	defer libc.Xfree(c.tls, text)
	return c.failure(lib.Xsqlite3_create_collation(c.tls, c.db, text, lib.SQLITE_UTF8, 0, compare))
}

func allEqual(*libc.TLS, uintptr, int32, uintptr, int32, uintptr) int32 { return 0 }
