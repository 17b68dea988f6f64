// Package words puts counts and lists of names into the sentences that people read.
package words

import (
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// List joins names with "and", and gives only the first few of many.
func List(names []string) string {
	const few = 4
	if len(names) > few+1 {
		names = append(names[:few:few], Count(int64(len(names)-few), "other"))
	}
	return english.WordSeries(names, "and")
}

// Count gives "1 row" or "1,200 rows".
func Count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), noun, noun+"s")
}
