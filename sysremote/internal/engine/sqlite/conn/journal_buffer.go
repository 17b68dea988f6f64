package conn

import (
	"cmp"
	"sync"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

// SQLite makes three system calls for each page that it puts in a journal, which is half of all that a large transaction makes.
// So connections use a VFS that is the default one but for a write buffer on each journal. A full buffer is written by
// another goroutine while the next is filled. Both are in the file before that is used in any other way. That is safe as long
// as synchronous is not OFF, since SQLite then syncs the journal before it writes to the database.

const (
	// journalBufferBytes has room for the statement journal of most batches, which then never reaches the file.
	journalBufferBytes = 256 << 10
	// maxWriteBytes is the largest page. The default VFS cannot write much more at once.
	maxWriteBytes = 64 << 10
	// A writeback is started whenever a journal has grown by writebackBytes.
	writebackBytes = 1 << 20
)

// A journalBuffer lies in the library's memory, after the default VFS's own state of the file.
type journalBuffer struct {
	// methods are those that SQLite calls. The file points to them, so they come first.
	methods lib.Tsqlite3_io_methods
	inner   uintptr
	// filling takes what SQLite writes. full came before it, and is empty once it has been written.
	filling, full journalChunk
	// writingFull is held while the other goroutine has full.
	writingFull sync.Mutex
	// database is the file that a rollback journal is written for, and otherwise 0.
	database  uintptr
	writeback writeback
}

// A journalChunk holds length bytes that belong in the file at start.
type journalChunk struct {
	data          uintptr
	start, length int64
}

type (
	openFunc     = func(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32
	transferFunc = func(tls *libc.TLS, file, data uintptr, n int32, offset int64) int32
)

var (
	defaultVFS uintptr
	// bufferingVFS is a variable of the package, so that it has a fixed address.
	bufferingVFS lib.Tsqlite3_vfs
)

// vfsName registers the VFS, and returns its name. If that fails it returns 0, which stands for the default.
var vfsName = sync.OnceValue(func() uintptr {
	tls := libc.NewTLS()
	defer tls.Close()
	name, err := libc.CString("sysremote")
	if defaultVFS = lib.Xsqlite3_vfs_find(tls, 0); err != nil || defaultVFS == 0 {
		return 0
	}
	bufferingVFS = *at[lib.Tsqlite3_vfs](defaultVFS)
	bufferingVFS.FzName, bufferingVFS.FxOpen = name, addressOf(openFile)
	bufferingVFS.FszOsFile = int32(bufferOffset() + unsafe.Sizeof(journalBuffer{}))
	if lib.Xsqlite3_vfs_register(tls, uintptr(unsafe.Pointer(&bufferingVFS)), 0) != lib.SQLITE_OK {
		return 0
	}
	return name
})

func bufferOffset() uintptr { return (uintptr(at[lib.Tsqlite3_vfs](defaultVFS).FszOsFile) + 7) &^ 7 }

func openFile(tls *libc.TLS, _, name, file uintptr, flags int32, outFlags uintptr) int32 {
	code := functionAt[openFunc](at[lib.Tsqlite3_vfs](defaultVFS).FxOpen)(tls, defaultVFS, name, file, flags, outFlags)
	if code != lib.SQLITE_OK || flags&(lib.SQLITE_OPEN_MAIN_JOURNAL|lib.SQLITE_OPEN_SUBJOURNAL) == 0 {
		return code
	}
	data := lib.Xsqlite3_malloc(tls, 2*journalBufferBytes)
	if data == 0 {
		return code
	}
	methods, address := &at[lib.Tsqlite3_file](file).FpMethods, file+bufferOffset()
	b := at[journalBuffer](address)
	*b = journalBuffer{methods: *at[lib.Tsqlite3_io_methods](*methods), inner: *methods}
	b.filling.data, b.full.data = data, data+journalBufferBytes
	if flags&lib.SQLITE_OPEN_MAIN_JOURNAL != 0 && flags&lib.SQLITE_OPEN_CREATE != 0 {
		b.database = lib.Xsqlite3_database_file_object(tls, name)
	}
	m := &b.methods
	m.FxWrite, m.FxRead, m.FxSync = addressOf(writeJournal), addressOf(readJournal), addressOf(syncJournal)
	m.FxTruncate, m.FxFileSize, m.FxClose = addressOf(truncateJournal), addressOf(journalSize), addressOf(closeJournal)
	*methods = address
	return code
}

func bufferOf(file uintptr) (*journalBuffer, *lib.Tsqlite3_io_methods) {
	b := at[journalBuffer](at[lib.Tsqlite3_file](file).FpMethods)
	return b, at[lib.Tsqlite3_io_methods](b.inner)
}

func writeJournal(tls *libc.TLS, file, data uintptr, n int32, offset int64) int32 {
	b, _ := bufferOf(file)
	c := &b.filling
	if offset < c.start || offset > c.start+c.length || offset+int64(n) > c.start+journalBufferBytes {
		if offset/writebackBytes > c.start/writebackBytes && b.database != 0 {
			b.writeback.start(file, b.database)
		}
		if code := startChunk(tls, file, offset); code != lib.SQLITE_OK {
			return code
		}
	}
	copy(bytesAt(c.data, journalBufferBytes)[offset-c.start:][:n], bytesAt(data, int(n)))
	if c.length = max(c.length, offset-c.start+int64(n)); offset == 0 && b.database != 0 {
		return flushJournal(tls, file) // An empty journal would be taken for one that is not in use.
	}
	return lib.SQLITE_OK
}

// startChunk hands the buffered bytes to another goroutine, and has the buffer start at an offset.
func startChunk(tls *libc.TLS, file uintptr, offset int64) int32 {
	b, _ := bufferOf(file)
	b.writingFull.Lock()
	if code := b.full.write(tls, file); code != lib.SQLITE_OK || b.filling.length == 0 {
		b.writingFull.Unlock()
		if code == lib.SQLITE_OK {
			b.filling.start = offset
		}
		return code
	}
	b.full, b.filling = b.filling, journalChunk{data: b.full.data, start: offset}
	go func() {
		defer b.writingFull.Unlock()
		tls := libc.NewTLS()
		defer tls.Close()
		b.full.write(tls, file) // After a failure, the next use of the file tries again and reports it.
	}()
	return lib.SQLITE_OK
}

// write keeps the bytes if it fails, so that no later sync or read can succeed without them.
func (c *journalChunk) write(tls *libc.TLS, file uintptr) int32 {
	_, inner := bufferOf(file)
	for done := int64(0); done < c.length; done += maxWriteBytes {
		n := int32(min(c.length-done, maxWriteBytes))
		if code := functionAt[transferFunc](inner.FxWrite)(tls, file, c.data+uintptr(done), n, c.start+done); code != lib.SQLITE_OK {
			return code
		}
	}
	c.start, c.length = c.start+c.length, 0
	return lib.SQLITE_OK
}

// flushJournal returns once all that SQLite has written is in the file.
func flushJournal(tls *libc.TLS, file uintptr) int32 {
	b, _ := bufferOf(file)
	b.writingFull.Lock()
	defer b.writingFull.Unlock()
	if code := b.full.write(tls, file); code != lib.SQLITE_OK {
		return code
	}
	return b.filling.write(tls, file)
}

func readJournal(tls *libc.TLS, file, data uintptr, n int32, offset int64) int32 {
	if code := flushJournal(tls, file); code != lib.SQLITE_OK {
		return code
	}
	_, inner := bufferOf(file)
	return functionAt[transferFunc](inner.FxRead)(tls, file, data, n, offset)
}

// afterFlush calls a method of the default VFS that has one argument.
func afterFlush[A any](tls *libc.TLS, file, method uintptr, argument A) int32 {
	if code := flushJournal(tls, file); code != lib.SQLITE_OK {
		return code
	}
	return functionAt[func(*libc.TLS, uintptr, A) int32](method)(tls, file, argument)
}

func syncJournal(tls *libc.TLS, file uintptr, flags int32) int32 {
	_, inner := bufferOf(file)
	return afterFlush(tls, file, inner.FxSync, flags)
}

func truncateJournal(tls *libc.TLS, file uintptr, size int64) int32 {
	_, inner := bufferOf(file)
	return afterFlush(tls, file, inner.FxTruncate, size)
}

func journalSize(tls *libc.TLS, file, out uintptr) int32 {
	_, inner := bufferOf(file)
	return afterFlush(tls, file, inner.FxFileSize, out)
}

func closeJournal(tls *libc.TLS, file uintptr) int32 {
	b, inner := bufferOf(file)
	flushed := flushJournal(tls, file)
	b.writeback.wait()
	lib.Xsqlite3_free(tls, min(b.filling.data, b.full.data))
	return cmp.Or(functionAt[func(*libc.TLS, uintptr) int32](inner.FxClose)(tls, file), flushed)
}
