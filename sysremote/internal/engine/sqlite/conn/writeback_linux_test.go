package conn

import (
	"os"
	"testing"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

func TestAFailedWritebackFailsEveryLaterSync(t *testing.T) {
	// A pipe cannot be synced.
	pipe, other, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	defer other.Close()
	plain, err := os.Create(t.TempDir() + "/journal")
	if err != nil {
		t.Fatal(err)
	}
	defer plain.Close()
	tls := libc.NewTLS()
	defer tls.Close()
	file := lib.Xsqlite3_malloc(tls, int32(unsafe.Sizeof(lib.TunixFile{})))
	defer lib.Xsqlite3_free(tls, file)

	var w writeback
	for i, step := range []struct {
		journal *os.File
		want    int32
	}{{plain, lib.SQLITE_OK}, {pipe, lib.SQLITE_IOERR_FSYNC}, {plain, lib.SQLITE_IOERR_FSYNC}} {
		at[lib.TunixFile](file).Fh = int32(step.journal.Fd())
		w.start(file, file)
		if got := w.wait(); got != step.want {
			t.Errorf("writeback %d gives %d, want %d", i, got, step.want)
		}
	}
}
