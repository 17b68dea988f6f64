package textfile

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

func TestEverySpellingGivesTheSameText(t *testing.T) {
	for name, saved := range map[string]string{
		"UTF-8":             "a\nø",
		"UTF-8 with a mark": "\xef\xbb\xbfa\nø",
		"Windows line ends": "a\r\nø",
		"converted twice":   "a\r\r\nø",
		"old Macintosh":     "a\rø",
		"DOS end of file":   "a\nø\x1a",
		"UTF-16LE":          "\xff\xfea\x00\r\x00\n\x00\xf8\x00",
		"UTF-16BE":          "\xfe\xff\x00a\x00\n\x00\xf8",
	} {
		if got, err := Decode(strings.NewReader(saved)); UnixLines(got) != "a\nø" || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestWhatIsNotTextIsRefused(t *testing.T) {
	for saved, want := range map[string]string{
		"a\nTroms\xf8":                  "line 2 is not UTF-8",
		"\xef\xbb\xbfa\r\nb\r\xf8 c":    "line 3 is not UTF-8",
		"SQLite format 3\x00":           "not a text file",
		"a\x00\n\x00\xf8\x00":           "UTF-16 with no byte order mark: save the file as UTF-8",
		"\xff\xfe\x00\x00a\x00\x00\x00": "UTF-32",
		strings.Repeat("a", maxSize+1):  "too large",
	} {
		if _, err := Decode(strings.NewReader(saved)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMissingFileIsNamedOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent.txt")
	_, err := Read(path)
	if !errors.Is(err, fs.ErrNotExist) || strings.Count(err.Error(), path) != 1 {
		t.Errorf("got %v", err)
	}
}
