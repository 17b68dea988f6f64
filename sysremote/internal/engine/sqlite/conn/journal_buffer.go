package conn

import (
	"cmp"
	"sync"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

// SQLite makes three system calls for each page that it puts in a journal, which is half of all that a large transaction makes.
// So connections use a VFS that is the default one but for a write buffer on each journal. The buffer is written before the
// file is used in any other way. That is safe as long as synchronous is not OFF, since SQLite then syncs the journal before it
// writes to the database.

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
	// data holds length bytes that belong in the file at start.
	data          uintptr
	start, length int64
	// database is the file that a rollback journal is written for, and otherwise 0.
	database  uintptr
	writeback writeback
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
	data := lib.Xsqlite3_malloc(tls, journalBufferBytes)
	if data == 0 {
		return code
	}
	methods, address := &at[lib.Tsqlite3_file](file).FpMethods, file+bufferOffset()
	b := at[journalBuffer](address)
	*b = journalBuffer{methods: *at[lib.Tsqlite3_io_methods](*methods), inner: *methods, data: data}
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
	if offset < b.start || offset > b.start+b.length || offset+int64(n) > b.start+journalBufferBytes {
		grown := offset/writebackBytes > b.start/writebackBytes
		if code := flushJournal(tls, file); code != lib.SQLITE_OK {
			return code
		}
		if grown && b.database != 0 {
			b.writeback.start(file, b.database)
		}
		b.start = offset
	}
	copy(bytesAt(b.data, journalBufferBytes)[offset-b.start:][:n], bytesAt(data, int(n)))
	if b.length = max(b.length, offset-b.start+int64(n)); offset == 0 && b.database != 0 {
		return flushJournal(tls, file) // An empty journal would be taken for one that is not in use.
	}
	return lib.SQLITE_OK
}

// flushJournal keeps the bytes if it fails, so that no later sync or read can succeed without them.
func flushJournal(tls *libc.TLS, file uintptr) int32 {
	b, inner := bufferOf(file)
	for done := int64(0); done < b.length; done += maxWriteBytes {
		n := int32(min(b.length-done, maxWriteBytes))
		if code := functionAt[transferFunc](inner.FxWrite)(tls, file, b.data+uintptr(done), n, b.start+done); code != lib.SQLITE_OK {
			return code
		}
	}
	b.start, b.length = b.start+b.length, 0
	return lib.SQLITE_OK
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
	lib.Xsqlite3_free(tls, b.data)
	return cmp.Or(functionAt[func(*libc.TLS, uintptr) int32](inner.FxClose)(tls, file), flushed)
}
