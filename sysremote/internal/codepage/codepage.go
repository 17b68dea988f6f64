// Package codepage converts text to UTF-8, exactly or not at all. The tables are those of
// golang.org/x/text, which would replace bad bytes silently, and ebcdic.go adds some that it lacks.
package codepage

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// A Page is one character encoding.
type Page struct {
	name     string
	encoding encoding.Encoding
	// national is set for an EBCDIC page that is read as IBM037, and then corrected.
	national *strings.Replacer
	// littleEndian reads text that starts with a little-endian byte order mark, if the encoding has those.
	littleEndian encoding.Encoding
}

// aliases are IANA names that the library does not look up, although it has that encoding or a superset of it.
var aliases = map[string]encoding.Encoding{
	"GB2312": simplifiedchinese.GBK, "CSGB2312": simplifiedchinese.GBK, "BIG5-HKSCS": traditionalchinese.Big5,
	"WINDOWS-31J": japanese.ShiftJIS, "KS_C_5601-1987": korean.EUCKR, "TIS-620": charmap.Windows874,
	"UTF-32":   utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
	"UTF-32BE": utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
	"UTF-32LE": utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM),
}

var littleEndian = map[string]encoding.Encoding{
	"UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-32": utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
}

// Lookup finds an encoding by its IANA name or one of its aliases, in any letter case.
func Lookup(name string) (*Page, error) {
	upper := strings.ToUpper(strings.TrimSpace(name))
	p := &Page{name: name, encoding: aliases[upper], littleEndian: littleEndian[upper]}
	if p.national = nationalEBCDIC(upper); p.national != nil {
		p.encoding = charmap.CodePage037
	}
	if p.encoding != nil {
		return p, nil
	}
	var err error
	if p.encoding, err = ianaindex.IANA.Encoding(name); err != nil {
		return nil, fmt.Errorf("%q is not the IANA name of a code page, such as IBM037, windows-1252, GBK or Big5", name)
	} else if p.encoding == nil {
		return nil, fmt.Errorf("there is no table for the code page %q: docs/targets.md lists those that can be converted", name)
	}
	return p, nil
}

// Decode returns as UTF-8 the text that raw holds. It fails on bytes that are no character.
func (p *Page) Decode(raw string) (string, error) {
	e := p.encoding
	if p.littleEndian != nil && strings.HasPrefix(raw, "\xff\xfe") {
		e = p.littleEndian
	}
	text, err := e.NewDecoder().String(raw)
	if err != nil || strings.ContainsRune(text, utf8.RuneError) && !roundTrips(e, raw, text) {
		return "", fmt.Errorf("it has bytes that are no character in %s", p.name)
	}
	if p.national != nil {
		text = p.national.Replace(text)
	}
	return text, nil
}

// Encode returns the bytes that a database with this encoding keeps for text.
func (p *Page) Encode(text string) (string, error) {
	raw, err := p.encoding.NewEncoder().String(text)
	if err != nil || p.national != nil {
		return "", fmt.Errorf("it cannot be written in %s", p.name)
	}
	return raw, nil
}

// roundTrips reports whether text encodes to raw again, apart from a byte order mark. That tells
// a replacement character which raw really holds from one that the decoder has put for bad bytes.
func roundTrips(e encoding.Encoding, raw, text string) bool {
	again, err := e.NewEncoder().String(text)
	return err == nil && strings.HasSuffix(again, raw)
}
