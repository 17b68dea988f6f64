// Package textfile reads small text files: UTF-8, or UTF-16 that starts with a byte order mark.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSize keeps a database that was named by mistake out of memory.
const maxSize = 16 << 20

// endOfFile is what DOS editors and "copy a+b" leave at the end.
const endOfFile = "\x1a"

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// UnixLines returns text with "\n" between its lines.
func UnixLines(text string) string { return lineEnds.Replace(text) }

// Read returns the text of a file with "\n" between its lines. Its errors start with path.
func Read(path string) (string, error) {
	text, err := ReadVerbatim(path)
	return UnixLines(text), err
}

// ReadVerbatim is like [Read], but keeps the line ends, as SQL needs inside its strings.
func ReadVerbatim(path string) (text string, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = Decode(file)
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// Decode returns UTF-8 with no byte order mark, and with the line ends as they are.
// It refuses any other encoding, since a wrong guess would change names and passwords.
func Decode(r io.Reader) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return "", err
	}
	if len(raw) > maxSize {
		return "", fmt.Errorf("it is over %d MiB, too large for a text file of this kind", maxSize>>20)
	}
	// The validator comes second, since BOMOverride passes what follows a UTF-8 mark on unchecked.
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), raw)
	switch {
	case bytes.IndexByte(text, 0) >= 0:
		return "", errors.New("it is not a text file, or is UTF-32, or UTF-16 with no byte order mark: save the file as UTF-8")
	case err != nil:
		return "", fmt.Errorf("line %d is not UTF-8: save the file as UTF-8", 1+strings.Count(UnixLines(string(text)), "\n"))
	}
	return strings.TrimSuffix(strings.TrimLeft(string(text), "\ufeff"), endOfFile), nil
}
