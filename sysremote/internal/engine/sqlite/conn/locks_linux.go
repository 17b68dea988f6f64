package conn

import (
	"golang.org/x/sys/unix"
	lib "modernc.org/sqlite/lib"
)

// OpenElsewhere is false if nothing else has the database's file open. Linux grants a write lease only then, and only to
// the file's owner. Whoever opens the file in the moment for which the lease is held just waits for its end.
func (l Locks) OpenElsewhere() bool {
	file := l.file()
	if file == 0 {
		return true
	}
	fd := uintptr(at[lib.TunixFile](file).Fh)
	if _, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		return true
	}
	_, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK)
	return err != nil
}
