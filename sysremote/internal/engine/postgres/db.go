// Package postgres keeps the engine's contract for PostgreSQL. It captures by logical
// decoding, and locks no table in its daily work. docs/internals/postgres.md explains how.
package postgres

import (
	"cmp"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

const defaultBusyTimeout = 5 * time.Second

// ourName names the agent's schema and its publication, and starts the names of all else that it adds.
const ourName = "sysremote"

// A database is one site's connection. Each of its roles has a type of its own.
type database struct {
	engine.Transactions
	engine.Control
	engine.Pipeliner
	server  *server
	options engine.Options
	// main runs the transactions. side reads the replication slot meanwhile, and shows what other
	// connections see. snapshotReader reads the application's tables after Snapshot.
	main, side, snapshotReader *session

	tx         transactions
	control    control
	capture    capture
	agentLocks agentLocks
	locker     tableLocker
	deferred   deferredChecks
	sequences  sequences
	samples    samples
	// tableInfos are kept until the schema may have changed.
	tableInfos map[*catalog.Table]*tableInfo
}

// Open connects to the database at a URL. What that leaves out comes from libpq's variables and files.
func Open(address string, o engine.Options) (engine.DB, error) {
	config, err := parse(address)
	if err != nil {
		return nil, err
	}
	o.BusyTimeout = cmp.Or(o.BusyTimeout, defaultBusyTimeout)
	configure(config, o)
	db, err := connect(&server{name: nameOf(config), config: config, busyTimeout: o.BusyTimeout}, o)
	if err != nil {
		return nil, err
	}
	return db, nil
}

func connect(sv *server, o engine.Options) (*database, error) {
	db := &database{server: sv, options: o, tableInfos: map[*catalog.Table]*tableInfo{}}
	db.main, db.side, db.snapshotReader = &session{server: sv}, &session{server: sv}, &session{server: sv}
	db.tx.db, db.control.db, db.capture.db, db.locker.db, db.deferred.db, db.sequences.db = db, db, db, db, db, db
	db.capture.keySampler = keySampler{samples{db}}
	db.samples = samples{db}
	db.Transactions, db.Control, db.Pipeliner = &db.tx, &db.control, &db.control
	return db, db.main.open()
}

func (*database) Facts() engine.Facts {
	return engine.Facts{RoundTrips: true, ConcurrentWrites: true, LogCapture: true, Sequences: true, Typed: true}
}

// The optional roles that this engine keeps.
var (
	_ engine.Batcher   = (*database)(nil)
	_ engine.Forker    = (*database)(nil)
	_ engine.KeyHolder = (*database)(nil)
	_ engine.Respeller = (*rows)(nil)
)

func (db *database) Capture() engine.Capture { return &db.capture }

func (db *database) Close() error {
	err := db.Rollback()
	db.agentLocks.releaseAll()
	for _, s := range []*session{db.main, db.side, db.snapshotReader} {
		s.close()
	}
	return err
}
