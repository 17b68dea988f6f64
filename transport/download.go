package transport

import (
	"context"
	"errors"
	"io"
	"io/fs"
)

// The first chunk of an item is small, since the caller may only want to see
// whether the item is a message.
const firstChunkSize, maxChunkSize = 4 << 10, 1 << 20

// A download reads an item chunk by chunk, each as an operation of its own. After a
// lost connection it opens the item again, and goes on where it was.
type download[S receiver] struct {
	ctx         context.Context
	reconnector *reconnector[S]
	address     string
	item        Item

	body    io.ReadCloser // nil unless open
	session receiver      // the one that opened body
	offset  int64         // bytes fetched
	unread  []byte
	err     error // returned once unread is used up
}

type downloadChunk struct {
	data []byte
	body io.ReadCloser // nil after the last chunk
}

func (d *download[S]) fetch() error {
	size := int64(firstChunkSize)
	if d.offset > 0 {
		size = min(max(d.item.Size-d.offset+1, d.offset), maxChunkSize)
	}
	offset, open, owner := d.offset, d.body, d.session
	got, err := callWithRetry(d.ctx, d.reconnector, func(s S) (downloadChunk, error) {
		if open != nil && receiver(s) == owner {
			return readChunk(open, 0, size)
		}
		body, err := s.get(d.address, d.item)
		if err != nil {
			return downloadChunk{}, err
		}
		return readChunk(body, offset, size)
	})
	if err != nil {
		d.err = err
		return err
	}
	d.body, d.session, d.unread = got.body, d.reconnector.session, got.data
	d.offset += int64(len(got.data))
	if got.body == nil {
		d.err = io.EOF
	}
	return nil
}

// readChunk closes body at its end and on failure. Only a body's own io.EOF
// counts as the end, so a transfer that was cut never looks like a short item.
func readChunk(body io.ReadCloser, skip, size int64) (downloadChunk, error) {
	if _, err := io.CopyN(io.Discard, body, skip); err != nil {
		return downloadChunk{}, errors.Join(err, body.Close())
	}
	data, filled := make([]byte, size), 0
	for filled < len(data) {
		n, err := body.Read(data[filled:])
		filled += n
		if err == io.EOF {
			return downloadChunk{data: data[:filled]}, body.Close()
		}
		if err != nil {
			return downloadChunk{}, errors.Join(err, body.Close())
		}
	}
	return downloadChunk{data, body}, nil
}

func (d *download[S]) Read(p []byte) (int, error) {
	for len(d.unread) == 0 {
		if d.err != nil {
			return 0, d.err
		}
		if err := d.fetch(); err != nil {
			return 0, err
		}
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

// Close cannot fail: if ending the transfer early breaks the session, that is replaced.
func (d *download[S]) Close() error {
	r := d.reconnector
	stillOpen := d.body != nil && r.monitor != nil && receiver(r.session) == d.session
	if stillOpen && (d.err != nil || r.monitor.run(d.ctx, d.body.Close) != nil) {
		r.dropSession()
	}
	d.body, d.unread, d.err = nil, nil, fs.ErrClosed
	return nil
}
