package conn

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	lib "modernc.org/sqlite/lib"
)

// An Encoding is how a database stores text. A change.Value always holds UTF-8, in
// which a lone surrogate is encoded as three bytes, so that nothing is lost.
type Encoding uint8

// The encodings.
const (
	UTF8    Encoding = lib.SQLITE_UTF8
	UTF16LE Encoding = lib.SQLITE_UTF16LE
	UTF16BE Encoding = lib.SQLITE_UTF16BE
)

// Encoding returns the database's encoding, once its schema has been read.
func (c *Conn) Encoding() Encoding { return Encoding(at[lib.Tsqlite3](c.db).Fenc) }

// String returns the name that PRAGMA encoding uses.
func (e Encoding) String() string {
	return [...]string{UTF8: "UTF-8", UTF16LE: "UTF-16le", UTF16BE: "UTF-16be"}[e]
}

// Encode returns the bytes that the database stores for s.
func (e Encoding) Encode(s string) string {
	if e == UTF8 {
		return s
	}
	var order binary.AppendByteOrder = binary.LittleEndian
	if e == UTF16BE {
		order = binary.BigEndian
	}
	out := make([]byte, 0, 2*len(s))
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if size == 1 && len(s) >= 3 && s[0] == 0xed && s[1]&0xe0 == 0xa0 && s[2]&0xc0 == 0x80 {
			r, size = 0xd000|rune(s[1]&0x3f)<<6|rune(s[2]&0x3f), 3
		}
		if r > 0xffff {
			high, low := utf16.EncodeRune(r)
			out, r = order.AppendUint16(out, uint16(high)), low
		}
		out, s = order.AppendUint16(out, uint16(r)), s[size:]
	}
	return string(out)
}

// Decode undoes Encode.
func (e Encoding) Decode(raw []byte) string {
	var order binary.ByteOrder = binary.LittleEndian
	if e == UTF16BE {
		order = binary.BigEndian
	}
	out := make([]byte, 0, len(raw))
	for ; len(raw) >= 2; raw = raw[2:] {
		r := rune(order.Uint16(raw))
		if utf16.IsSurrogate(r) && len(raw) >= 4 {
			if whole := utf16.DecodeRune(r, rune(order.Uint16(raw[2:]))); whole != utf8.RuneError {
				r, raw = whole, raw[2:]
			}
		}
		if utf16.IsSurrogate(r) {
			out = append(out, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return string(out)
}
