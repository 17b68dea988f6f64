// Package prewrite lets the slow part of applying run in parallel, while the rules still run in order and exist once.
//
// A [Writer] first makes a batch of changes on a connection of its own, as if none of them needed a decision. When the batch's
// turn has come, the ordinary rules apply the same changes to a [DB] on that connection. It answers their reads from a snapshot
// at the end of the log, and their writes from what the Writer has done. If they want anything else, the transaction is rolled back.
package prewrite

import (
	"cmp"
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
)

// ErrUnforeseen means that a change does not go in as it is, or that this cannot be shown.
var ErrUnforeseen = errors.New("a change does not go in as it is")

// A DB is a forked connection as the rules see it. Its control tables are the real ones.
type DB struct {
	engine.DB
	fork engine.ForkedDB
	// snapshot has the application's tables as they are without the transaction. It is nil until Confirm.
	snapshot engine.ForkedDB
	plan     *route.Plan
	tables   map[change.TableID]*table
	// firing is set during Triggers.Run, and last is the write that the rules have asked for in it.
	firing *engine.Firing
	last   *write
	// refused is kept since the rules may take an error for an answer.
	refused error
}

// NewDB returns the DB on a connection.
func NewDB(fork engine.ForkedDB) *DB { return &DB{DB: fork, fork: fork} }

// Begin starts a transaction that waits for no other agent.
func (db *DB) Begin() error {
	*db = DB{DB: db.fork, fork: db.fork, tables: map[change.TableID]*table{}}
	return db.fork.BeginBeside()
}

// WrappingKey keeps the role of [engine.KeyHolder].
func (db *DB) WrappingKey(create bool) ([]byte, error) { return db.fork.WrappingKey(create) }

// Confirm comes before the rules run, unless all was written in bulk. snapshot must have begun after the last write,
// at the end of the log. The written rows are locked, so it has them exactly as the writes have found them.
func (db *DB) Confirm(snapshot engine.ForkedDB) error {
	db.snapshot = snapshot
	for _, t := range db.tables {
		if err := t.readWritten(snapshot); err != nil {
			return err
		}
	}
	return nil
}

// Commit fails unless the rules have asked for exactly the writes that were made.
func (db *DB) Commit() error {
	for _, t := range db.tables {
		if t.inBulk != 0 || len(t.unconfirmed) > 0 {
			return ErrUnforeseen
		}
	}
	if db.refused != nil {
		return db.refused
	}
	return db.fork.Commit()
}

func (db *DB) refuse() error {
	db.refused = ErrUnforeseen
	return db.refused
}

func (db *DB) table(id change.TableID) *table {
	if db.tables[id] == nil {
		t := db.plan.Table(id)
		db.tables[id] = newTable(t, db.fork.Rows(t.Table))
	}
	return db.tables[id]
}

// Rows returns the table as it is after the writes that the rules have asked for so far.
func (db *DB) Rows(t *catalog.Table) engine.Rows {
	own := db.fork.Rows(t)
	return &rows{Expressions: own, own: own, db: db, described: t}
}

// Apply confirms changes that were made in bulk. Both come from the same messages, so it is enough to count them.
func (db *DB) Apply(described *catalog.Table, changes []change.Change) (int, error) {
	t := db.table(described.ID)
	if t.inBulk < len(changes) {
		return 0, db.refuse()
	}
	t.inBulk, t.unknown = t.inBulk-len(changes), true
	return len(changes), nil
}

// Triggers tells what the application's triggers have done.
func (db *DB) Triggers() engine.Triggers { return triggers{db} }

type triggers struct{ db *DB }

func (g triggers) Run(_ *catalog.Table, f engine.Firing, do func() error, each func(*change.Change) error) (ran bool, err error) {
	db := g.db
	db.firing, db.last = &f, nil
	err = do()
	if db.firing = nil; err != nil || db.last == nil {
		return false, cmp.Or(err, db.refuse())
	}
	made, others := db.last, map[change.TableID][]change.Change{}
	for _, effect := range made.effects {
		if effect.Table != made.table {
			others[effect.Table] = append(others[effect.Table], effect)
		}
		if err := each(&effect); err != nil {
			return false, err
		}
	}
	for id, effects := range others {
		db.table(id).takeEffects(effects)
	}
	return made.ran, nil
}

// Finish has nothing to pass on: [Writer.Finish] has made sure of that.
func (triggers) Finish(func(*change.Change) error) error { return nil }

func sameFiring(a, b *engine.Firing) bool {
	if a == nil || b == nil {
		return a == b
	}
	return slices.Equal(a.Due, b.Due) && slices.Equal(a.Done, b.Done)
}
