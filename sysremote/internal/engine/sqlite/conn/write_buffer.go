package conn

import (
	"cmp"
	"sync"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

const (
	// chunkBytes has room for the statement journal of most batches, which then never reaches the file.
	chunkBytes = 256 << 10
	// maxWriteBytes is the largest page. The default VFS cannot write much more at once.
	maxWriteBytes = 64 << 10
	// A writeback is started whenever a journal has grown by writebackBytes.
	writebackBytes = 1 << 20
)

// A writeBuffer joins a file's adjacent writes into chunks. One is written by another goroutine while the next is
// filled. The buffer lies in the library's memory, after the default VFS's own state of the file.
type writeBuffer struct {
	// methods are those that SQLite calls, and innerMethods those of the default VFS. The file points to the first field.
	methods      lib.Tsqlite3_io_methods
	innerMethods uintptr
	memory       uintptr
	// filling takes what SQLite writes. full came before it, and is empty once it has been written.
	filling, full chunk
	// writingFull is held while the other goroutine has full. handedOver is what that was given.
	writingFull sync.Mutex
	handedOver  chunk
	// database is the file that a rollback journal is written for, and otherwise 0.
	database  uintptr
	writeback writeback
	// ahead is used only for a database.
	ahead readAhead
}

// A chunk holds length bytes that belong in the file at start.
type chunk struct {
	data          uintptr
	start, length int64
}

type transferFunc = func(tls *libc.TLS, file, data uintptr, n int32, offset int64) int32

func bufferOf(file uintptr) *writeBuffer { return at[writeBuffer](file + bufferOffset()) }

func isBuffered(file uintptr) bool {
	return at[lib.Tsqlite3_file](file).FpMethods == file+bufferOffset()
}

func (b *writeBuffer) inner() *lib.Tsqlite3_io_methods {
	return at[lib.Tsqlite3_io_methods](b.innerMethods)
}

// startBuffering returns nil if memory is short.
func startBuffering(tls *libc.TLS, file uintptr) *writeBuffer {
	memory := lib.Xsqlite3_malloc(tls, 2*chunkBytes+readAheadBytes)
	if memory == 0 {
		return nil
	}
	methods, b := &at[lib.Tsqlite3_file](file).FpMethods, bufferOf(file)
	*b = writeBuffer{methods: *at[lib.Tsqlite3_io_methods](*methods), innerMethods: *methods, memory: memory}
	b.filling.data, b.full.data, b.ahead.data = memory, memory+chunkBytes, memory+2*chunkBytes
	m := &b.methods
	m.FxWrite, m.FxRead, m.FxSync = addressOf(writeBuffered), addressOf(readBuffered), addressOf(syncBuffered)
	m.FxTruncate, m.FxFileSize = addressOf(truncateBuffered), addressOf(sizeBuffered)
	*methods = file + bufferOffset()
	return b
}

func stopBuffering(tls *libc.TLS, file uintptr) int32 {
	b, code := bufferOf(file), flush(tls, file)
	lib.Xsqlite3_free(tls, b.memory)
	at[lib.Tsqlite3_file](file).FpMethods = b.innerMethods
	return code
}

func writeBuffered(tls *libc.TLS, file, data uintptr, n int32, offset int64) int32 {
	b := bufferOf(file)
	if b.ahead.overlaps(n, offset) {
		b.ahead.length = 0
	}
	c := &b.filling
	if offset < c.start || offset > c.start+c.length || offset+int64(n) > c.start+chunkBytes {
		if offset/writebackBytes > c.start/writebackBytes && b.database != 0 {
			b.writeback.start(file, b.database)
		}
		empty := handOver
		if c.length < maxWriteBytes {
			empty = flush // One write takes less time than starting a goroutine.
		}
		if code := empty(tls, file); code != lib.SQLITE_OK {
			return code
		}
		c.start = offset
	}
	copy(bytesAt(c.data, chunkBytes)[offset-c.start:][:n], bytesAt(data, int(n)))
	if c.length = max(c.length, offset-c.start+int64(n)); offset == 0 && b.database != 0 {
		return flush(tls, file) // An empty journal would be taken for one that is not in use.
	}
	return lib.SQLITE_OK
}

// handOver gives the filling chunk to another goroutine. If that fails to write it, the next use of the file tries again and reports it.
func handOver(tls *libc.TLS, file uintptr) int32 {
	b := bufferOf(file)
	b.writingFull.Lock()
	if code := b.full.write(tls, file); code != lib.SQLITE_OK {
		b.writingFull.Unlock()
		return code
	}
	b.full, b.handedOver, b.filling = b.filling, b.filling, chunk{data: b.full.data}
	go func() {
		defer b.writingFull.Unlock()
		tls := libc.NewTLS()
		defer tls.Close()
		b.full.write(tls, file)
	}()
	return lib.SQLITE_OK
}

// write keeps the bytes if it fails, so that no later sync or read can succeed without them.
func (c *chunk) write(tls *libc.TLS, file uintptr) int32 {
	write := functionAt[transferFunc](bufferOf(file).inner().FxWrite)
	for done := int64(0); done < c.length; done += maxWriteBytes {
		if code := write(tls, file, c.data+uintptr(done), int32(min(c.length-done, maxWriteBytes)), c.start+done); code != lib.SQLITE_OK {
			return code
		}
	}
	c.start, c.length = c.start+c.length, 0
	return lib.SQLITE_OK
}

func (c *chunk) overlaps(n int32, offset int64) bool {
	return max(c.start, offset) < min(c.start+c.length, offset+int64(n))
}

// flush returns once all that SQLite has written is in the file.
func flush(tls *libc.TLS, file uintptr) int32 {
	b := bufferOf(file)
	b.writingFull.Lock()
	defer b.writingFull.Unlock()
	if code := b.full.write(tls, file); code != lib.SQLITE_OK {
		return code
	}
	b.handedOver = chunk{}
	return b.filling.write(tls, file)
}

func readBuffered(tls *libc.TLS, file, data uintptr, n int32, offset int64) int32 {
	if code := flush(tls, file); code != lib.SQLITE_OK {
		return code
	}
	return functionAt[transferFunc](bufferOf(file).inner().FxRead)(tls, file, data, n, offset)
}

// afterFlush calls a method of the default VFS that has one argument.
func afterFlush[A any](tls *libc.TLS, file, method uintptr, argument A) int32 {
	if code := flush(tls, file); code != lib.SQLITE_OK {
		return code
	}
	return functionAt[func(*libc.TLS, uintptr, A) int32](method)(tls, file, argument)
}

func syncBuffered(tls *libc.TLS, file uintptr, flags int32) int32 {
	b := bufferOf(file)
	code := afterFlush(tls, file, b.inner().FxSync, flags)
	return cmp.Or(code, b.writeback.wait())
}

func truncateBuffered(tls *libc.TLS, file uintptr, size int64) int32 {
	bufferOf(file).ahead.length = 0
	return afterFlush(tls, file, bufferOf(file).inner().FxTruncate, size)
}

func sizeBuffered(tls *libc.TLS, file, out uintptr) int32 {
	return afterFlush(tls, file, bufferOf(file).inner().FxFileSize, out)
}
