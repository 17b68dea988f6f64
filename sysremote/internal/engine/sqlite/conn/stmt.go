package conn

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
)

// The statement cache is emptied when it passes either limit.
const (
	maxCached     = 400
	maxCachedText = 1 << 20
)

// A Stmt is a prepared statement, the caller's own until Release.
type Stmt struct {
	c             *Conn
	handle        uintptr
	parameters    int
	cached, inUse bool
	buffer        bindBuffer
	// pinned holds the huge values that are bound where they are.
	pinned *runtime.Pinner
	// hugeBytes is about what SQLite has allocated at once for those, or for one that was read.
	hugeBytes int
}

// Start returns the statement for sql with its parameters bound, ready for Step.
func (c *Conn) Start(sql string, args []change.Value) (*Stmt, error) {
	s, err := c.prepare(sql)
	if err != nil {
		return nil, err
	}
	if err := s.bind(args); err != nil {
		s.Release()
		return nil, err
	}
	return s, nil
}

// prepare compiles each text only once.
func (c *Conn) prepare(sql string) (*Stmt, error) {
	s, known := c.cached[sql]
	if known && !s.inUse {
		s.inUse = true
		return s, nil
	}
	s, err := c.compile(sql)
	if err != nil || known {
		return s, err
	}
	if len(c.cached) >= maxCached || c.cachedText > maxCachedText {
		c.ClearCache()
	}
	s.cached = true
	c.cached[sql] = s
	c.cachedText += len(sql)
	return s, nil
}

// ClearCache drops the cached statements that are not in use.
func (c *Conn) ClearCache() {
	for sql, s := range c.cached {
		if !s.inUse {
			s.finalize()
			delete(c.cached, sql)
			c.cachedText -= len(sql)
		}
	}
}

func (c *Conn) compile(sql string) (*Stmt, error) {
	if c.db == 0 {
		return nil, c.misuse("it is closed")
	}
	text, err := libc.CString(sql)
	if err != nil {
		return nil, c.noMemory()
	}
	defer libc.Xfree(c.tls, text)
	out := c.tls.Alloc(16)
	defer c.tls.Free(16)
	// The flag keeps cached statements from using up the lookaside blocks.
	if err := c.failure(lib.Xsqlite3_prepare_v3(c.tls, c.db, text, -1, lib.SQLITE_PREPARE_PERSISTENT, out, out+8)); err != nil {
		return nil, err
	}
	s := &Stmt{c: c, handle: *at[uintptr](out), inUse: true}
	if rest := sql[*at[uintptr](out + 8)-text:]; s.handle == 0 || strings.TrimSpace(rest) != "" {
		s.finalize()
		return nil, c.misuse(fmt.Sprintf("%.60q is not exactly one statement", sql))
	}
	s.parameters = int(lib.Xsqlite3_bind_parameter_count(c.tls, s.handle))
	return s, nil
}

// Release gives the statement back, ending it if it is still running.
func (s *Stmt) Release() {
	if !s.cached {
		s.finalize()
		return
	}
	s.reset()
	s.releaseHuge()
	s.buffer.shrink(s.c.tls)
	s.inUse = false
}

func (s *Stmt) reset() { lib.Xsqlite3_reset(s.c.tls, s.handle) }

func (s *Stmt) finalize() {
	s.reset()
	s.releaseHuge()
	lib.Xsqlite3_finalize(s.c.tls, s.handle)
	s.buffer.free(s.c.tls)
}

// Step moves to the next row, and reports whether there is one.
func (s *Stmt) Step() (bool, error) {
	s.c.busy.timedOut = false
	code := lib.Xsqlite3_step(s.c.tls, s.handle)
	if s.c.busy.timedOut && s.c.InTransaction() {
		code = lib.SQLITE_BUSY
	}
	switch code {
	case lib.SQLITE_ROW:
		return true, nil
	case lib.SQLITE_DONE:
		return false, nil
	default:
		err := s.c.describe(code)
		err.running = true
		s.reset()
		return false, err
	}
}

// finish runs the statement to its end, and returns how many rows it changed.
func (s *Stmt) finish() (int64, error) {
	for {
		more, err := s.Step()
		if err != nil {
			return 0, err
		}
		if !more {
			s.reset()
			return s.c.Changes(), nil
		}
	}
}

// Instructions returns how many instructions the statement has run since the last call.
func (s *Stmt) Instructions() int64 {
	return int64(uint32(lib.Xsqlite3_stmt_status(s.c.tls, s.handle, lib.SQLITE_STMTSTATUS_VM_STEP, 1)))
}

// Text and blobs are copied into chunks that are never written twice, so values
// may be kept. Chunks start small, since most connections read little.
const (
	firstChunk = 1 << 10
	lastChunk  = 32 << 10
)

// Append adds the values of the current row to row.
func (s *Stmt) Append(row change.Row) change.Row {
	width := int(lib.Xsqlite3_column_count(s.c.tls, s.handle))
	row = slices.Grow(row, width)
	for i := range width {
		row = append(row, s.Column(i))
	}
	return row
}

// Column returns one value of the present row.
func (s *Stmt) Column(i int) change.Value {
	tls := s.c.tls
	value := lib.Xsqlite3_column_value(tls, s.handle, int32(i))
	switch lib.Xsqlite3_value_type(tls, value) {
	case lib.SQLITE_INTEGER:
		return change.Int(lib.Xsqlite3_value_int64(tls, value))
	case lib.SQLITE_FLOAT:
		return change.Float(lib.Xsqlite3_value_double(tls, value))
	case lib.SQLITE_TEXT:
		// The accessors would convert UTF-16 with loss, and copy UTF-8 to end it with a NUL.
		cell := at[lib.TMem](value)
		raw := bytesAt(cell.Fz, int(cell.Fn))
		if encoding := Encoding(cell.Fenc); encoding != UTF8 {
			return change.String(encoding.Decode(raw))
		}
		return change.String(s.keep(raw))
	case lib.SQLITE_BLOB:
		return change.BlobOf(s.keep(s.blob(i)))
	default:
		return change.NullValue()
	}
}

// blob returns the library's own memory of a value, which lasts until the statement moves on.
func (s *Stmt) blob(i int) []byte {
	value := lib.Xsqlite3_column_value(s.c.tls, s.handle, int32(i))
	address := lib.Xsqlite3_value_blob(s.c.tls, value)
	return bytesAt(address, int(lib.Xsqlite3_value_bytes(s.c.tls, value)))
}

func (s *Stmt) keep(raw []byte) string {
	c := s.c
	if len(raw) == 0 || len(raw) > firstChunk {
		if len(raw) >= memory.Huge {
			s.hugeBytes = max(s.hugeBytes, len(raw))
		}
		return c.huge.String(raw)
	}
	if len(raw) > cap(c.chunk)-len(c.chunk) {
		c.chunk = make([]byte, 0, min(max(2*cap(c.chunk), firstChunk), lastChunk))
	}
	start := len(c.chunk)
	c.chunk = append(c.chunk, raw...)
	return unsafe.String(&c.chunk[start], len(raw))
}
