package conn

import (
	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

// A readAhead holds pages of a database that were read in one call, since SQLite was going through the file in order.
// It lasts only as long as the [writeBuffer]. The connection has the write lock meanwhile, so only its own writes outdate them.
type readAhead struct {
	chunk
	// end is that of the last read from the file, and inOrder counts the reads that each began at the end of the one before.
	end     int64
	inOrder int
}

const (
	readAheadBytes = 128 << 10
	// minInOrder is how many reads in order are taken for a scan.
	minInOrder = 3
)

// readDatabase is readBuffered, but waits only for the writes of bytes that it reads.
func readDatabase(tls *libc.TLS, file, data uintptr, n int32, offset int64) int32 {
	a := &bufferOf(file).ahead
	if !a.holds(n, offset) {
		if a.inOrder++; offset != a.end {
			a.inOrder = 0
		}
		// A failure, as at the end of the file, is left to the plain read.
		if a.end = offset + int64(n); a.inOrder < minInOrder || !a.fill(tls, file, offset) {
			return readBesideWrites(tls, file, data, n, offset)
		}
	}
	copy(bytesAt(data, int(n)), bytesAt(a.data, readAheadBytes)[offset-a.start:])
	return lib.SQLITE_OK
}

func (a *readAhead) holds(n int32, offset int64) bool {
	return a.start <= offset && offset+int64(n) <= a.start+a.length
}

func (a *readAhead) fill(tls *libc.TLS, file uintptr, offset int64) bool {
	if a.length = 0; readBesideWrites(tls, file, a.data, readAheadBytes, offset) != lib.SQLITE_OK {
		a.inOrder = 0
		return false
	}
	a.start, a.length, a.end = offset, readAheadBytes, offset+readAheadBytes
	return true
}

func readBesideWrites(tls *libc.TLS, file, data uintptr, n int32, offset int64) int32 {
	b := bufferOf(file)
	if b.filling.overlaps(n, offset) || b.handedOver.overlaps(n, offset) {
		return readBuffered(tls, file, data, n, offset)
	}
	return functionAt[transferFunc](b.inner().FxRead)(tls, file, data, n, offset)
}
