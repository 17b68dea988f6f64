package transport

import (
	"os"

	"golang.org/x/sys/windows"
)

const (
	errReadOnlyDisk = windows.ERROR_WRITE_PROTECT
	openFlags       = os.O_RDONLY
)

var (
	diskFullErrors = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}
	diskAwayErrors = []error{windows.ERROR_NOT_READY, windows.ERROR_BAD_NETPATH, windows.ERROR_BAD_NET_NAME,
		windows.ERROR_NETNAME_DELETED, windows.ERROR_UNEXP_NET_ERR, windows.ERROR_DEV_NOT_EXIST, windows.ERROR_SHARING_VIOLATION}
)

// syncFolder has nothing to do: Windows cannot flush a folder opened for reading.
func syncFolder(string) error { return nil }
