package message

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"example.org/dbremote/sysremote/internal/memory"
)

const (
	// maxRatio is zstd's best: 4 bytes that stand for 128 KiB of one byte.
	maxRatio = 128 << 10 / 4
	// A zstd frame of up to maxUnstatedSize bytes need not state its size.
	maxUnstatedSize = 255
	// maxWindow is what RFC 8878 asks every decoder to support.
	maxWindow = 8 << 20
	// copySlack lets the decompressor copy whole words past the end, which is faster.
	copySlack = 64
)

var decompressor = sync.OnceValue(func() *zstd.Decoder {
	z, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(2), zstd.WithDecoderMaxMemory(maxBlock), zstd.WithDecodeAllCapLimit(true))
	if err != nil {
		panic(err) // Only a wrong option is refused.
	}
	return z
})

// statedSize returns the size that a block claims for its content, and false if it cannot be that large.
func statedSize(encoded []byte) (uint64, bool) {
	var header zstd.Header
	if header.Decode(encoded) != nil {
		return 0, false
	} else if !header.HasFCS {
		return maxUnstatedSize, true
	}
	return header.FrameContentSize, header.FrameContentSize <= uint64(len(encoded))*maxRatio
}

// decompress returns a block's content, in buffer if it fits.
func decompress(encoded, buffer []byte, allowed *budget) ([]byte, error) {
	size, possible := statedSize(encoded)
	switch {
	case !possible:
		return buffer, ErrDamaged
	case size > maxBlock:
		return buffer, fmt.Errorf("%w: a block would unpack to %d bytes, and the format allows %d", ErrDamaged, size, maxBlock)
	case !allowed.spend(int64(size)):
		return buffer, allowed.err()
	case size > largeBlock && !unpacksTo(encoded, int64(size)):
		return buffer, ErrDamaged
	}
	if cap(buffer) < int(size)+copySlack {
		memory.MakeRoom(int(size))
		buffer = make([]byte, 0, int(size)+copySlack)
	}
	raw, err := decompressor().DecodeAll(encoded, buffer[:0])
	if err != nil || uint64(len(raw)) > size {
		return buffer, ErrDamaged
	}
	return raw, nil
}

// unpacksTo checks a block's stated size in constant memory, so that a false one is never allocated.
func unpacksTo(encoded []byte, size int64) bool {
	z, err := zstd.NewReader(bytes.NewReader(encoded), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return false
	}
	defer z.Close()
	n, err := io.Copy(io.Discard, io.LimitReader(z, size+1))
	return err == nil && n == size
}
