// Package conn is a thin, typed wrapper of SQLite's C interface. Unlike
// database/sql it changes no value on its way, and allocates nothing for one.
package conn

import (
	"slices"
	"time"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
)

// Mode is how a file is opened.
type Mode int32

// The modes. Only Create makes a file.
const (
	ReadOnly  Mode = lib.SQLITE_OPEN_READONLY
	ReadWrite Mode = lib.SQLITE_OPEN_READWRITE
	Create    Mode = lib.SQLITE_OPEN_READWRITE | lib.SQLITE_OPEN_CREATE
)

// A Conn is one connection, for one goroutine at a time. The database's own
// triggers and foreign key actions are off; TEMP triggers run.
type Conn struct {
	tls    *libc.TLS
	db     uintptr
	name   string
	cached map[string]*Stmt
	// cachedText is the length of all cached SQL, which stands for the memory it takes.
	cachedText int
	chunk      []byte
	huge       memory.Interner
	// The library holds the addresses of these two, and these fields keep them alive.
	batch *rangeBatch
	busy  *busyWait
	// spatial is set once the ST_ functions are defined.
	spatial bool
	// lent holds the collations that are defined for the present statement only.
	lent map[string]bool
}

func init() { lib.PatchIssue199() }

// Open opens a file, or a private database that spills to disk if file is empty.
// Errors call it name.
func Open(file, name string, mode Mode, busy time.Duration) (*Conn, error) {
	c := &Conn{tls: libc.NewTLS(), name: name, cached: map[string]*Stmt{}, lent: map[string]bool{}}
	if err := c.open(file, mode); err != nil {
		c.Close()
		return nil, err
	}
	setLookaside(c)
	lib.Xsqlite3_extended_result_codes(c.tls, c.db, 1)
	c.waitForLocks(busy)
	c.configure(lib.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
	c.configure(lib.SQLITE_DBCONFIG_ENABLE_FKEY, 0)
	// Without this, a statement on an analysed table is compiled anew for each value bound.
	c.configure(lib.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
	// Old schemas write strings in double quotes.
	c.configure(lib.SQLITE_DBCONFIG_DQS_DDL, 1)
	c.configure(lib.SQLITE_DBCONFIG_DQS_DML, 1)
	return c, nil
}

func (c *Conn) open(file string, mode Mode) error {
	text, err := libc.CString(file)
	if err != nil {
		return c.noMemory()
	}
	defer libc.Xfree(c.tls, text)
	out := c.tls.Alloc(8)
	defer c.tls.Free(8)
	code := lib.Xsqlite3_open_v2(c.tls, text, out, int32(mode)|lib.SQLITE_OPEN_NOMUTEX|lib.SQLITE_OPEN_PRIVATECACHE, vfsName())
	c.db = *at[uintptr](out)
	return c.failure(code)
}

func (c *Conn) configure(option, value int32) {
	list := c.tls.Alloc(32)
	defer c.tls.Free(32)
	lib.Xsqlite3_db_config(c.tls, c.db, option, libc.VaList(list, value, uintptr(0)))
}

// setLookaside gives the connection a pool of blocks that hold a page of the usual size. Without
// it, the allocator maps and unmaps memory for many of the pages that a PageScanner reads.
func setLookaside(c *Conn) {
	const blockBytes, blocks = 4<<10 + 64, 64
	list := c.tls.Alloc(32)
	defer c.tls.Free(32)
	lib.Xsqlite3_db_config(c.tls, c.db, lib.SQLITE_DBCONFIG_LOOKASIDE, libc.VaList(list, uintptr(0), int32(blockBytes), int32(blocks)))
}

// FireTriggers turns the database's own triggers on, or off again.
func (c *Conn) FireTriggers(on bool) {
	c.configure(lib.SQLITE_DBCONFIG_ENABLE_TRIGGER, int32(change.Bool(on).Int()))
}

// Close rolls back what is open and frees the connection. It may be called again.
func (c *Conn) Close() {
	if c.tls == nil {
		return
	}
	for _, s := range c.cached {
		s.finalize()
	}
	lib.Xsqlite3_close_v2(c.tls, c.db)
	c.tls.Close()
	*c = Conn{name: c.name}
}

// InTransaction reports whether a transaction is open. Some errors end one.
func (c *Conn) InTransaction() bool {
	return c.db != 0 && lib.Xsqlite3_get_autocommit(c.tls, c.db) == 0
}

// Changes returns how many rows the last write changed, even if it then failed.
func (c *Conn) Changes() int64 { return lib.Xsqlite3_changes64(c.tls, c.db) }

// Commits returns a number that changes with each commit, of this connection or another, that this one has noticed.
func (c *Conn) Commits() uint32 {
	if c.db == 0 {
		return 0
	}
	out := c.tls.Alloc(4)
	defer c.tls.Free(4)
	lib.Xsqlite3_file_control(c.tls, c.db, 0, lib.SQLITE_FCNTL_DATA_VERSION, out)
	return *at[uint32](out)
}

// LastRowid returns the rowid of the last row inserted.
func (c *Conn) LastRowid() int64 { return lib.Xsqlite3_last_insert_rowid(c.tls, c.db) }

// Run runs statements that are not worth caching, one in each string.
func (c *Conn) Run(statements ...string) error {
	for _, sql := range statements {
		s, err := c.compile(sql)
		if err != nil {
			return err
		}
		if err = s.bind(nil); err == nil {
			_, err = s.finish()
		}
		s.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// Compiles returns the error that preparing sql gives, without running it.
func (c *Conn) Compiles(sql string) error {
	s, err := c.compile(sql)
	if err == nil {
		s.Release()
	}
	return err
}

// Exec runs a cached statement and returns how many rows it changed.
func (c *Conn) Exec(sql string, args ...change.Value) (int64, error) {
	s, err := c.Start(sql, args)
	if err != nil {
		return 0, err
	}
	defer s.Release()
	return s.finish()
}

// Query calls each for every row of a cached statement. The row is reused, but its values may be kept.
func (c *Conn) Query(sql string, args []change.Value, each func(change.Row) error) error {
	s, err := c.Start(sql, args)
	if err != nil {
		return err
	}
	defer s.Release()
	var row change.Row
	for {
		if more, err := s.Step(); !more {
			return err
		}
		row = s.Append(row[:0])
		if err := each(row); err != nil {
			return err
		}
	}
}

// All returns the rows of a cached statement whose result is small.
func (c *Conn) All(sql string, args ...change.Value) (rows []change.Row, err error) {
	err = c.Query(sql, args, func(row change.Row) error {
		rows = append(rows, slices.Clone(row))
		return nil
	})
	return rows, err
}

// First returns the first row of a cached statement, or nil.
func (c *Conn) First(sql string, args ...change.Value) (change.Row, error) {
	s, err := c.Start(sql, args)
	if err != nil {
		return nil, err
	}
	defer s.Release()
	if more, err := s.Step(); !more {
		return nil, err
	}
	return s.Append(nil), nil
}

// Value returns the first value of the first row, or NULL.
func (c *Conn) Value(sql string, args ...change.Value) (change.Value, error) {
	row, err := c.First(sql, args...)
	if row == nil {
		return change.NullValue(), err
	}
	return row[0], nil
}

// Int is Value for a number. NULL is 0.
func (c *Conn) Int(sql string, args ...change.Value) (int64, error) {
	v, err := c.Value(sql, args...)
	return v.Int(), err
}

// at views memory that the library owns, which the garbage collector never moves.
func at[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// addressOf and functionAt convert between Go's functions and the library's pointers to them. A closure has no fixed address.
func addressOf[F any](function F) uintptr { return *(*uintptr)(unsafe.Pointer(&function)) }
func functionAt[F any](address uintptr) F { return *(*F)(unsafe.Pointer(&address)) }

func bytesAt(address uintptr, n int) []byte { return unsafe.Slice(at[byte](address), n) }
