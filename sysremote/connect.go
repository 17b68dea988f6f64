package sysremote

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres"
	"example.org/dbremote/sysremote/internal/engine/sqlite"
	"example.org/dbremote/sysremote/internal/store"
)

// connect chooses the engine. Only a file is ever created.
func connect(database string, o Options, create bool) (*Site, error) {
	return connectFrom("", database, o, create)
}

// connectFrom is connect for a database that is to be filled from source. A new file is no more readable than that.
func connectFrom(source, database string, o Options, create bool) (*Site, error) {
	o = o.withDefaults()
	var db engine.DB
	var err error
	if postgres.IsURL(database) {
		db, err = postgres.Open(database, postgres.Options{ReadOnly: o.ReadOnly, BusyTimeout: o.BusyTimeout})
		if errors.Is(err, postgres.ErrBadURL) {
			err = &UsageError{Reason: err.Error()}
		}
	} else if scheme, _, isURL := strings.Cut(database, "://"); isURL && !strings.ContainsAny(scheme, `/\`) {
		err = usagef("this dbremote cannot open %s:// databases: give the path of a SQLite file, or a postgres:// URL", scheme)
	} else {
		db, err = sqlite.Open(database, sqlite.Options{Create: create, Source: source, ReadOnly: o.ReadOnly, BusyTimeout: o.BusyTimeout})
	}
	if err != nil {
		return nil, err
	}
	return &Site{database: DatabaseName(database), options: o, db: db, store: store.New(db)}, nil
}

// DatabaseName returns how a database may be shown: a path as it is, and a URL without its secrets.
func DatabaseName(database string) string {
	if postgres.IsURL(database) {
		return postgres.Name(database)
	}
	return database
}

// missingFile reports whether connect would have to create the database.
func missingFile(database string) bool {
	if postgres.IsURL(database) {
		return false
	}
	_, err := os.Stat(database)
	return errors.Is(err, fs.ErrNotExist)
}

// is reports whether another name is this site's own database.
func (s *Site) is(database string) bool {
	if s.served() || postgres.IsURL(database) {
		return s.database == DatabaseName(database)
	}
	own, err := os.Stat(s.database)
	other, otherErr := os.Stat(database)
	return err == nil && otherErr == nil && os.SameFile(own, other)
}

// served reports whether the database is on a server, where the agent's transactions keep nobody out.
func (s *Site) served() bool {
	_, served := s.db.(engine.Server)
	return served
}
