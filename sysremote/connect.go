package sysremote

import (
	"errors"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/engines"
	"example.org/dbremote/sysremote/internal/store"
)

// connect chooses the engine. Only a file is ever created.
func connect(database string, o Options, create bool) (*Site, error) {
	return connectFrom("", database, o, create)
}

// connectFrom is connect for a database that is to be filled from source. A new file is no more readable than that.
func connectFrom(source, database string, o Options, create bool) (*Site, error) {
	o = o.withDefaults()
	db, err := engines.Open(database, engine.Options{Create: create, Source: source, ReadOnly: o.ReadOnly, BusyTimeout: o.BusyTimeout})
	if bad, ok := errors.AsType[*engine.AddressError](err); ok {
		return nil, &UsageError{Reason: bad.Reason}
	}
	if err != nil {
		return nil, err
	}
	return &Site{database: DatabaseName(database), options: o, db: db, store: store.New(db)}, nil
}

// DatabaseName returns how a database may be shown: a path as it is, and a URL without its secrets.
func DatabaseName(database string) string { return engines.Name(database) }

// DatabaseSchemes returns the schemes of the URLs that name a database, in lower case.
func DatabaseSchemes() []string { return engines.Schemes() }
