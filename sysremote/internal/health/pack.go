package health

import (
	"bytes"
	"compress/flate"
	"io"
	"slices"
	"strings"
	"unicode"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// The limits of a report in bytes, and of its parts.
const (
	maxPacked   = 8 << 10
	maxUnpacked = 64 << 10
	maxSentence = 1000
	maxName     = 128
	maxValue    = 200
	maxCount    = 1 << 40
)

// Pack compresses as much of the report as fits in room. The exceptions give way first, and then the lesser problems.
func (r Report) Pack(room int) []byte {
	r.Problems, r.Sites = slices.Clone(r.Problems), slices.Clone(r.Sites)
	var packed bytes.Buffer
	w, _ := flate.NewWriter(nil, flate.DefaultCompression) // The level is valid.
	for {
		encoded := r.Encode()
		if len(encoded) > maxUnpacked && r.shrink() {
			continue
		}
		packed.Reset()
		w.Reset(&packed)
		_, _ = io.WriteString(w, encoded) // A buffer takes all.
		if _ = w.Close(); packed.Len() <= min(room, maxPacked) || !r.shrink() {
			return packed.Bytes()
		}
	}
}

// shrink leaves something out, and reports whether it could.
func (r *Report) shrink() bool {
	for i := range slices.Backward(r.Sites) {
		if s := &r.Sites[i]; len(s.Exceptions) > 0 {
			s.Exceptions = s.Exceptions[:len(s.Exceptions)*3/4]
			return true
		}
	}
	switch last := len(r.Problems) - 1; {
	case len(r.Sites) > 1:
		r.Sites = r.Sites[:len(r.Sites)-1]
	case last > 0:
		r.Problems, r.Unlisted = r.Problems[:last], r.Unlisted+1
	case len(r.Sites) > 0 && r.Sites[0].Failure != "":
		r.Sites[0].Failure = ""
	case last == 0 && r.Problems[0].Remedy != "":
		r.Problems[0].Remedy, r.Arguments = "", nil
	case last == 0 && len(r.Problems[0].Cause) > maxName:
		r.Problems[0].Cause = clean(r.Problems[0].Cause, len(r.Problems[0].Cause)/2)
	case last == 0:
		r.Problems, r.Unlisted = nil, r.Unlisted+1
	default:
		return false
	}
	return true
}

// Unpack returns a remote's report within all limits, without control characters, and with no command
// that could be taken for one of this site's. One that cannot be read comes out as a problem.
func Unpack(remote string, packed []byte) *Report {
	encoded, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(packed)), maxUnpacked))
	r, unreadable := Decode(string(encoded))
	if err != nil || unreadable != nil {
		return &Report{Problems: []Problem{{Key: "unreadable", Cause: "its report cannot be read", Remedy: "Run the same release at both sites"}}}
	}
	arguments := cleanArguments(r.Arguments)
	sentence := func(text string) string {
		return clean(remedy.At(remote, clean(text, maxSentence), arguments), 2*maxSentence)
	}
	r.Version, r.Arguments = clean(r.Version, maxName), arguments
	r.Unlisted = count(r.Unlisted) + int64(max(len(r.Problems)-MaxProblems, 0))
	r.Problems, r.Sites = first(r.Problems, MaxProblems), first(r.Sites, MaxSites)
	for i := range r.Problems {
		p := &r.Problems[i]
		p.Path, p.Kind, p.Key = cleanPath(p.Path), clean(p.Kind, maxName), clean(p.Key, maxName)
		p.Cause, p.Remedy = sentence(p.Cause), sentence(p.Remedy)
	}
	for i := range r.Sites {
		s := &r.Sites[i]
		s.Path, s.Failure, s.Exceptions = cleanPath(s.Path), sentence(s.Failure), first(s.Exceptions, MaxExceptions)
		s.Held, s.Conflicts = count(s.Held), count(s.Conflicts)
		for j := range s.Exceptions {
			e := &s.Exceptions[j]
			e.Shorten()
			e.Reason = sentence(e.Reason)
		}
	}
	return r
}

// Shorten brings an exception's texts and values within the limits.
func (e *Exception) Shorten() {
	for _, name := range []*string{&e.From, &e.Table, &e.Kind, &e.Operation} {
		*name = clean(*name, maxName)
	}
	e.Time, e.Reason = e.Time.UTC(), Sentence(e.Reason)
	for _, cells := range [][]Cell{e.Row, e.Lost, e.Kept} {
		for i := range cells {
			v, _, ok := change.CutValue(string(cells[i].Value))
			switch long := len(v.Bytes()) > maxValue; {
			case !ok || !v.Present():
				v, e.Partial = change.NullValue(), true
			case long && v.Kind() == change.Text:
				v, e.Partial = change.String(cut(v.Bytes(), maxValue)), true
			case long:
				v, e.Partial = change.BlobOf(v.Bytes()[:maxValue/4]), true
			}
			cells[i].Name, cells[i].Value = clean(cells[i].Name, maxName), v.Append(nil)
		}
	}
}

// Sentence returns a text as a report may hold it.
func Sentence(text string) string { return clean(text, maxSentence) }

func first[T any](list []T, n int) []T { return list[:min(len(list), n)] }

func count(n int64) int64 { return min(max(n, 0), maxCount) }

// cut ends a text that is too long with dots.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("...")], "") + "..."
}

func clean(text string, limit int) string {
	return cut(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return ' '
		}
		return r
	}, text), limit)
}

// cleanArguments keeps only those that name a database or a configuration, since they go into commands.
func cleanArguments(all []string) (kept []string) {
	for pair := range slices.Chunk(first(all, 4), 2) {
		if len(pair) == 2 && (pair[0] == "-c" || pair[0] == "--config") && pair[1] == Sentence(pair[1]) {
			kept = append(kept, pair...)
		}
	}
	return kept
}

// cleanPath keeps the start of a path that is made of sites' names, since it goes into commands.
func cleanPath(path string) string {
	names := strings.Split(cut(path, maxSentence), "/")
	for i, name := range names {
		if valid, _ := catalog.SiteName(name); valid != name || name == "" {
			return strings.Join(names[:i], "/")
		}
	}
	return strings.Join(names, "/")
}
