package conn

import (
	"cmp"
	"runtime"
	"sync"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

// SQLite makes three system calls for each page that it puts in a journal, and one more to write the page. So connections
// use a VFS that is the default one but for a [writeBuffer] on each journal, and on a database while it has a rollback journal.
// That is safe as long as synchronous is not OFF. SQLite then syncs the journal before it writes to the database, and the
// database before it removes the journal, and a sync fails unless the buffer has reached the file.
// A buffered database also has a [readAhead].

// buffersDatabase is set where SQLite reads with pread, so that it can do so while another goroutine writes to the file.
const buffersDatabase = runtime.GOOS == "linux"

type openFunc = func(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32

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
	bufferingVFS.FszOsFile = int32(bufferOffset() + unsafe.Sizeof(writeBuffer{}))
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
	journal := startBuffering(tls, file)
	if journal == nil {
		return code
	}
	journal.methods.FxClose = addressOf(closeJournal)
	if flags&lib.SQLITE_OPEN_MAIN_JOURNAL == 0 || flags&lib.SQLITE_OPEN_CREATE == 0 {
		return code
	}
	if journal.database = lib.Xsqlite3_database_file_object(tls, name); buffersDatabase {
		if database := startBuffering(tls, journal.database); database != nil {
			database.methods.FxRead = addressOf(readDatabase)
		}
	}
	return code
}

// closeJournal comes before SQLite unlocks the database. What cannot be written by then is dropped. That happens
// only in a transaction that has failed, whose journal stays to undo it.
func closeJournal(tls *libc.TLS, file uintptr) int32 {
	journal := bufferOf(file)
	// The writeback uses both files' descriptors. If it has failed, so has the sync that a commit needs.
	journal.writeback.wait()
	if journal.database != 0 && isBuffered(journal.database) {
		stopBuffering(tls, journal.database)
	}
	flushed := stopBuffering(tls, file)
	return cmp.Or(functionAt[func(*libc.TLS, uintptr) int32](journal.inner().FxClose)(tls, file), flushed)
}
