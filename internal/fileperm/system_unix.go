//go:build unix

package fileperm

import (
	"io/fs"
	"sync"
	"syscall"
)

const supported = true

func accessOf(info fs.FileInfo) access {
	stat := info.Sys().(*syscall.Stat_t)
	return access{uid: int(stat.Uid), gid: int(stat.Gid), mode: info.Mode().Perm()}
}

var umaskLock sync.Mutex

// umask can be read only by setting it. A file that is created in that instant is private.
func umask() fs.FileMode {
	umaskLock.Lock()
	defer umaskLock.Unlock()
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return fs.FileMode(mask)
}
