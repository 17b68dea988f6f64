//go:build !linux

package conn

import lib "modernc.org/sqlite/lib"

// A writeback does nothing where the kernel takes no hint to start storing a file.
type writeback struct{}

func (*writeback) start(_, _ uintptr) {}
func (*writeback) wait() int32        { return lib.SQLITE_OK }
