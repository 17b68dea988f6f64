// Package engines chooses the engine for a database's name. It is the only package that imports one.
package engines

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres"
	"example.org/dbremote/sysremote/internal/engine/sqlite"
)

// A server is an engine whose databases are named by URLs.
type server struct {
	// schemes are in lower case. The first is the one that messages suggest.
	schemes []string
	open    func(url string, o engine.Options) (engine.DB, error)
	// name returns a URL without its secrets, and the same for all URLs of one database.
	name func(url string) string
}

// servers has a row for each such engine. A name that is no URL is the path of a SQLite file.
var servers = []server{
	{schemes: []string{"postgres", "postgresql"}, open: postgres.Open, name: postgres.Name},
}

// Schemes returns those of the URLs that Open takes.
func Schemes() (schemes []string) {
	for _, s := range servers {
		schemes = append(schemes, s.schemes...)
	}
	return schemes
}

// schemeOf returns false for a path.
func schemeOf(database string) (scheme string, isURL bool) {
	scheme, _, found := strings.Cut(database, "://")
	return scheme, found && !strings.ContainsAny(scheme, `/\`)
}

// serverOf returns nil for a path, and for a scheme that no engine has.
func serverOf(database string) *server {
	scheme, isURL := schemeOf(database)
	for i, s := range servers {
		if isURL && slices.Contains(s.schemes, strings.ToLower(scheme)) {
			return &servers[i]
		}
	}
	return nil
}

// Open opens the database at a path or a URL. If that cannot be one, the error is an [*engine.AddressError].
func Open(database string, o engine.Options) (engine.DB, error) {
	if s := serverOf(database); s != nil {
		return s.open(database, o)
	}
	scheme, isURL := schemeOf(database)
	if !isURL {
		return sqlite.Open(database, o)
	}
	var known []string
	for _, s := range servers {
		known = append(known, s.schemes[0]+"://")
	}
	return nil, &engine.AddressError{Reason: fmt.Sprintf(
		"this dbremote cannot open %s:// databases: give the path of a SQLite file, or a %s URL", scheme, strings.Join(known, " or "))}
}

// Name returns how a database may be shown: a path as it is, and a URL without its secrets.
func Name(database string) string {
	if s := serverOf(database); s != nil {
		return s.name(database)
	}
	return database
}

// isFile reports whether a database's name is a path.
func isFile(database string) bool {
	_, isURL := schemeOf(database)
	return !isURL
}

// MissingFile reports whether Open would have to create the database.
func MissingFile(database string) bool {
	if !isFile(database) {
		return false
	}
	_, err := os.Stat(database)
	return errors.Is(err, fs.ErrNotExist)
}

// Same reports whether two names are of one database.
func Same(a, b string) bool {
	if !isFile(a) || !isFile(b) {
		return Name(a) == Name(b)
	}
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
