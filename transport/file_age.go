package transport

import (
	"path"
	"slices"
	"strings"
	"time"
)

const (
	// settledAfter is how long a file must stay unchanged before nobody is taken to be copying it.
	settledAfter = time.Hour
	// staleAfter is the same for an unfinished file of ours, which is then deleted.
	staleAfter = 24 * time.Hour
	// firstRealYear follows the dates that stand for none. Robocopy marks an unfinished copy with 1980.
	firstRealYear = 1981
)

// A folderClock tells the ages of a folder's files, although the clock of its server may be wrong.
type folderClock struct {
	// latest is the last change in the folder. The server's clock has come at least that far.
	latest time.Time
}

func newFolderClock(entries []dirEntry) (c folderClock) {
	for _, e := range entries {
		if e.modified.After(c.latest) && e.name != ".." {
			c.latest = e.modified
		}
	}
	return c
}

// age errs on the young side: a file is only as old as both the server's clock and ours make it.
func (c folderClock) age(e dirEntry) time.Duration {
	if e.modified.Year() < firstRealYear {
		return 0
	}
	return min(c.latest.Sub(e.modified), time.Since(e.modified).Abs())
}

// isCopyInProgress recognizes the names under which rsync, sync clients and browsers write a file. Even
// when all of it is there, to collect it would make the copy fail, since that ends with a renaming.
func isCopyInProgress(name string) bool {
	suffixes := []string{".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", ".!sync", ".!qb"}
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~") || slices.Contains(suffixes, strings.ToLower(path.Ext(name)))
}
