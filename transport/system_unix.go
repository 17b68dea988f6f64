//go:build unix

package transport

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

const (
	errReadOnlyDisk = syscall.EROFS
	// openFlags keep a file that became a FIFO or a symbolic link after it was
	// listed from blocking the reader or leading it elsewhere.
	openFlags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOFOLLOW
)

var (
	diskFullErrors = []error{syscall.ENOSPC, syscall.EDQUOT}
	diskAwayErrors = []error{syscall.EIO, syscall.ESTALE, syscall.ENODEV, syscall.ENXIO, syscall.ENOTCONN,
		syscall.EHOSTDOWN, syscall.EHOSTUNREACH, syscall.ETIMEDOUT}
)

// syncFolder makes a folder's entries durable. Some shares cannot, and a
// folder that may be written but not read cannot be opened for it.
func syncFolder(path string) error {
	f, err := os.Open(path)
	if err == nil {
		err = errors.Join(f.Sync(), f.Close())
	}
	if isOneOf(err, []error{errors.ErrUnsupported, syscall.EINVAL, syscall.EBADF, fs.ErrPermission}) {
		return nil
	}
	return err
}
