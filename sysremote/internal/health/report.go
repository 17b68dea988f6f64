// Package health is the report that a remote makes on itself and on the sites below it. It travels beside
// the log, so it arrives also while replication is stopped. Whoever receives one takes it as untrusted text.
package health

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.org/dbremote/sysremote/internal/change"
)

// The most that a report lists. It counts the rest.
const (
	MaxProblems   = 20
	MaxSites      = 50
	MaxExceptions = 100
)

// A Report has nothing that changes with time alone, since each change of it costs a message.
type Report struct {
	Version string `json:"version"`
	// Epoch makes the report a new one after a recovery, as the consolidated site may have forgotten it.
	Epoch int64 `json:"epoch,omitempty"`
	// Arguments name the site in the commands that are to be run there.
	Arguments []string `json:"arguments,omitempty"`
	// Problems has the worst first, and Unlisted counts those that it has no room for.
	Problems []Problem `json:"problems,omitempty"`
	Unlisted int64     `json:"unlisted,omitempty"`
	// Sites are those that have exceptions, the nearest first, and then those below the remote that have none.
	Sites []Site `json:"sites,omitempty"`
}

// A Problem is something that needs a person.
type Problem struct {
	// Path leads from the remote to the site that has the problem, as in "region/kiosk". It is empty for the remote itself.
	Path   string `json:"path,omitempty"`
	Kind   string `json:"kind"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy,omitempty"`
	// Key stays the same for as long as the problem lasts. Newest is the id of the last change, if it is about held ones.
	Key    string `json:"key"`
	Newest int64  `json:"newest,omitempty"`
}

// A Site has the exceptions of the remote, or of a site below it.
type Site struct {
	Path string `json:"path,omitempty"`
	Counts
	// Exceptions are the oldest, with the held ones before the others.
	Exceptions []Exception `json:"exceptions,omitempty"`
	// Failure says why the site could not do the last retry or discard that has failed.
	Failure string `json:"failure,omitempty"`
}

// Counts differ for any two states of a site's exceptions, since those never change and no id is used twice.
type Counts struct {
	Held      int64 `json:"held,omitempty"`
	Conflicts int64 `json:"conflicts,omitempty"`
	Newest    int64 `json:"newest,omitempty"`
}

// An Exception is a held change or a lost value, with long values cut short.
type Exception struct {
	ID        int64          `json:"id"`
	Time      time.Time      `json:"time"`
	From      string         `json:"from"`
	Table     string         `json:"table"`
	TableID   change.TableID `json:"table_id"`
	Kind      string         `json:"kind"`
	Operation string         `json:"operation"`
	Reason    string         `json:"reason"`
	Row       []Cell         `json:"row,omitempty"`
	Lost      []Cell         `json:"lost,omitempty"`
	Kept      []Cell         `json:"kept,omitempty"`
	// Partial is set if values were cut short or left out.
	Partial bool `json:"partial,omitempty"`
}

// A Cell is one column's encoded value.
type Cell struct {
	Column change.ColumnID `json:"id"`
	Name   string          `json:"name"`
	Value  []byte          `json:"value"`
}

// Site returns the exceptions of the site at a path, or nil.
func (r *Report) Site(path string) *Site {
	for i := range r.Sites {
		if r.Sites[i].Path == path {
			return &r.Sites[i]
		}
	}
	return nil
}

// File returns the site's database if its arguments name a file, or "".
func (r *Report) File() string {
	if len(r.Arguments) < 2 || r.Arguments[0] != "-c" || strings.Contains(r.Arguments[1], "://") {
		return ""
	}
	return r.Arguments[1]
}

// Join returns the path that leads through one site to another.
func Join(first, rest string) string { return strings.TrimSuffix(first+"/"+rest, "/") }

// Encode returns the report as it is stored.
func (r *Report) Encode() string {
	encoded, _ := json.Marshal(r) // Plain values always encode.
	return string(encoded)
}

// Decode undoes [Report.Encode].
func Decode(stored string) (*Report, error) {
	r := new(Report)
	return r, json.Unmarshal([]byte(stored), r)
}

// An Edition names one state of a remote's report: a number that rises, a dot, and a digest.
// The digest tells apart two that have one number, since the remote was restored between them.
type Edition string

// EditionAfter returns the name of the report, if it follows another.
func (r *Report) EditionAfter(earlier Edition) Edition {
	return Edition(fmt.Sprintf("%d.%s", earlier.Number()+1, r.digest()))
}

// Is reports whether an edition says what the report does.
func (r *Report) Is(e Edition) bool { return strings.HasSuffix(string(e), "."+r.digest()) }

// digest leaves out what is not worth a message: the arguments, and the names of sites that have no exceptions.
func (r Report) digest() string {
	r.Arguments, r.Sites = nil, slices.DeleteFunc(slices.Clone(r.Sites), func(s Site) bool { return s.Newest == 0 })
	sum := sha256.Sum256([]byte(r.Encode()))
	return fmt.Sprintf("%x", sum[:5])
}

// Number returns 0 for what is no edition.
func (e Edition) Number() int64 {
	text, digest, _ := strings.Cut(string(e), ".")
	number, err := strconv.ParseUint(text, 10, 48)
	if err != nil || len(digest) > 2*sha256.Size || strings.Trim(digest, "0123456789abcdef") != "" {
		return 0
	}
	return int64(number)
}
