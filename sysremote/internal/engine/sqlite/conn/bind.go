package conn

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
)

// bind gives a statement that is not running all its parameters. Absent is bound as NULL.
func (s *Stmt) bind(args []change.Value) error {
	if len(args) != s.parameters {
		return s.c.misuse(fmt.Sprintf("a statement takes %d values and was given %d", s.parameters, len(args)))
	}
	s.releaseHuge()
	copied := args
	if s.c.Encoding() == UTF8 && slices.ContainsFunc(args, isBoundInPlace) {
		copied = slices.DeleteFunc(slices.Clone(args), isBoundInPlace)
	}
	if err := s.buffer.reserve(s.c, copied); err != nil {
		return err
	}
	tls, encoding := s.c.tls, s.c.Encoding()
	for i := range args {
		var code int32
		switch v, place := &args[i], int32(i+1); v.Kind() {
		case change.Integer:
			code = lib.Xsqlite3_bind_int64(tls, s.handle, place, v.Int())
		case change.Real:
			code = lib.Xsqlite3_bind_double(tls, s.handle, place, v.Float())
		case change.Text:
			address, n := s.putText(v.Bytes(), encoding)
			code = lib.Xsqlite3_bind_text64(tls, s.handle, place, address, n, lib.SQLITE_STATIC, uint8(encoding))
		case change.Blob:
			address, n := s.put(v.Bytes())
			code = lib.Xsqlite3_bind_blob64(tls, s.handle, place, address, n, lib.SQLITE_STATIC)
		default:
			code = lib.Xsqlite3_bind_null(tls, s.handle, place)
		}
		if code != lib.SQLITE_OK {
			return s.c.describe(code)
		}
	}
	return nil
}

func inPlace(content string) bool { return bindsInPlace && len(content) >= memory.Huge }

func isBoundInPlace(v change.Value) bool { return inPlace(v.Bytes()) }

// put returns where SQLite may read a value until the statement is released or bound anew.
func (s *Stmt) put(content string) (address uintptr, n uint64) {
	if !inPlace(content) {
		return s.buffer.put(content)
	}
	if s.pinned == nil {
		s.pinned = new(runtime.Pinner)
	}
	s.pinned.Pin(unsafe.StringData(content))
	s.c.huge.Offer(content)
	s.hugeBytes += len(content)
	memory.MakeRoom(len(content)) // SQLite copies it into a record.
	return uintptr(unsafe.Pointer(unsafe.StringData(content))), uint64(len(content))
}

func (s *Stmt) putText(text string, encoding Encoding) (address uintptr, n uint64) {
	if encoding == UTF8 {
		return s.put(text)
	}
	return s.buffer.putText(text, encoding)
}

// releaseHuge follows a reset.
func (s *Stmt) releaseHuge() {
	if s.pinned != nil {
		lib.Xsqlite3_clear_bindings(s.c.tls, s.handle)
		s.pinned.Unpin()
		s.pinned = nil
	}
	if s.hugeBytes > 0 {
		giveBack(s.c.tls, s.hugeBytes)
		s.hugeBytes = 0
	}
}

// giveBack has the library's allocator return the memory of a huge value that SQLite has freed. It keeps
// the last freed region of each size resident, so one that was never touched is made the last.
func giveBack(tls *libc.TLS, size int) {
	used, untouched := libc.Xmalloc(tls, libc.Tsize_t(size)), libc.Xmalloc(tls, libc.Tsize_t(size))
	libc.Xfree(tls, used)
	libc.Xfree(tls, untouched)
}

// A bindBuffer is library memory that holds one statement's text and blobs
// while it runs, so that SQLite need not allocate a copy of each.
type bindBuffer struct {
	base       uintptr
	size, used int
}

// maxIdleBuffer is the most that an idle statement holds on to.
const maxIdleBuffer = 64 << 10

// reserve empties the buffer and makes room for values.
func (g *bindBuffer) reserve(c *Conn, values []change.Value) error {
	need := 1 // An empty value needs an address too, or it would be NULL.
	for i := range values {
		need += len(values[i].Bytes())
	}
	if c.Encoding() != UTF8 {
		need = 2 * (need + 2*len(values))
	}
	g.used = 0
	if need <= g.size {
		return nil
	}
	g.free(c.tls)
	need += min(need, maxIdleBuffer/4)
	if g.base = libc.Xmalloc(c.tls, libc.Tsize_t(need)); g.base == 0 {
		return c.noMemory()
	}
	g.size = need
	return nil
}

func (g *bindBuffer) put(s string) (address uintptr, n uint64) {
	address = g.base + uintptr(g.used)
	g.used += copy(bytesAt(address, g.size-g.used), s)
	return address, uint64(len(s))
}

func (g *bindBuffer) putText(s string, encoding Encoding) (address uintptr, n uint64) {
	if encoding == UTF8 {
		return g.put(s)
	}
	g.used += g.used & 1
	// SQLite strips one byte order mark, which must not be the text's own.
	return g.put(encoding.Encode("\ufeff" + s))
}

func (g *bindBuffer) shrink(tls *libc.TLS) {
	if g.size > maxIdleBuffer {
		g.free(tls)
	}
}

func (g *bindBuffer) free(tls *libc.TLS) {
	if g.base != 0 {
		libc.Xfree(tls, g.base)
	}
	*g = bindBuffer{}
}
