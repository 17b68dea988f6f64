package message

import (
	"errors"
	"io"
	"iter"
)

// A Decoded is a frame with its block read.
type Decoded struct {
	Block
	Frame Frame
}

// DecodeFrame is [Block.Decode] for the frame's block, within the limit that the frame was read with.
func (d *Decoded) DecodeFrame(tables Tables, lenient bool) error {
	return d.decode(d.Frame.Block, tables, lenient, d.Frame.limit)
}

// DecodeAhead yields a payload's blocks, each valid until the next. While one is
// in use, the next is decoded on another core, unless either is large.
func DecodeAhead(payload io.Reader, tables Tables, limit Limit) iter.Seq2[*Decoded, error] {
	return func(yield func(*Decoded, error) bool) {
		start := func(into *Decoded) (wait func() error) {
			frame, err := ReadFrame(payload, limit)
			if err != nil {
				return func() error { return err }
			}
			into.Frame = frame
			if isLarge(frame.Block) {
				return func() error { return into.DecodeFrame(tables, false) }
			}
			result := make(chan error, 1)
			go func() { result <- into.DecodeFrame(tables, false) }()
			return func() error { return <-result }
		}
		present, next := new(Decoded), new(Decoded)
		for wait := start(present); ; present, next = next, present {
			err := wait()
			if errors.Is(err, io.EOF) {
				return
			}
			large := isLarge(present.Frame.Block)
			if !large {
				wait = start(next)
			}
			if !yield(present, err) {
				return
			}
			if present.releaseLarge(); large {
				present.Frame.Block = nil
				wait = start(next)
			}
		}
	}
}
