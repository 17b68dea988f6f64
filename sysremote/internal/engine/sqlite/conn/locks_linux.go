package conn

import (
	"golang.org/x/sys/unix"
	lib "modernc.org/sqlite/lib"
)

// OpenElsewhere is false if nothing else has the database's file open. Linux grants a write lease only then, and only to
// the file's owner. Whoever opens the file in the moment for which the lease is held just waits for its end.
func (l Locks) OpenElsewhere() bool {
	c := l.c
	if c.db == 0 {
		return true
	}
	const pointerSize = 8
	out := c.tls.Alloc(pointerSize)
	defer c.tls.Free(pointerSize)
	if lib.Xsqlite3_file_control(c.tls, c.db, 0, lib.SQLITE_FCNTL_FILE_POINTER, out) != lib.SQLITE_OK {
		return true
	}
	fd := uintptr(at[lib.TunixFile](*at[uintptr](out)).Fh)
	if _, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		return true
	}
	_, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK)
	return err != nil
}
