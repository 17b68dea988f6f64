package sqlite

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A procedure is a view with an INSTEAD OF INSERT trigger. Like every trigger, that runs
// here as a TEMP copy, which can neither end the transaction nor leave half a write.
type procedure struct {
	db         *database
	view, sql  string
	parameters []engine.Parameter
}

func (t targets) Procedures(name string) ([]engine.Procedure, error) {
	ps, err := t.db.loadSchema()
	if err != nil {
		return nil, err
	}
	onInsert := func(o *dbschema.Object) bool { return o.Trigger.Event == "insert" }
	if !ps.IsKind(name, dbschema.KindView) || !slices.ContainsFunc(ps.TriggersOn(name), onInsert) {
		return nil, &engine.ConstraintError{
			Reason: "there is no view of that name with an INSTEAD OF INSERT trigger, which is what a procedure is in SQLite"}
	}
	columns, err := dbschema.ColumnNames(ps.Conn, name)
	p := &procedure{db: t.db, view: name}
	p.parameters = lists.Map(columns, func(name string) engine.Parameter { return engine.Parameter{Name: name, Type: portable.Any} })
	p.sql = fmt.Sprintf("INSERT INTO main.%s VALUES (%s)", syntax.Quote(name), syntax.Repeated("?", len(p.parameters)))
	return []engine.Procedure{p}, asRefusal(err)
}

func (p *procedure) Parameters() []engine.Parameter { return p.parameters }

func (p *procedure) Vet() error {
	return p.Calls(func(engine.Call) error { return asRefusal(p.db.conn.Compiles(p.sql)) })
}

func (p *procedure) Calls(work func(engine.Call) error) error {
	if copies := p.db.tempTriggers; !copies.ready || !copies.on.Has(p.readyKey()) {
		if err := p.copyTriggers(); err != nil {
			return err
		}
	}
	return work(p.call)
}

// readyKey is a name that no table has. It is in tempTriggers.on as long as all of the procedure's triggers have copies.
func (p *procedure) readyKey() string { return dbschema.Prefix + p.view }

// copyTriggers copies every trigger that a call may fire. If those include capture triggers, the
// copies are not marked ready, so that the usual ones replace them before any other write.
func (p *procedure) copyTriggers() error {
	db := p.db
	ps, err := db.loadSchema()
	if err != nil {
		return err
	}
	reached, start := ps.Reachable([]string{p.view}, nil), db.tempTriggers.ensure
	for _, t := range db.capture.tables {
		if reached.Has(t.Name) && t.Inherited {
			return engine.WritesInherited(t.Name)
		} else if reached.Has(t.Name) {
			start = db.tempTriggers.dropAll
		}
	}
	if err := start(); err != nil {
		return err
	}
	if err := p.copyAll(ps, reached); err != nil {
		db.tempTriggers.ready = false
		return asRefusal(err)
	}
	db.scratch.markIndexesPartial()
	maps.Copy(db.tempTriggers.written, reached)
	db.tempTriggers.on.Add(p.readyKey())
	return nil
}

// copyAll replaces whatever copies the reached tables have with those of all their triggers.
func (p *procedure) copyAll(ps *dbschema.Schema, reached dbschema.NameSet) error {
	db := p.db
	if err := db.tempTriggers.dropWhere(reached.Has); err != nil {
		return err
	}
	var statements []string
	for _, o := range slices.Backward(ps.Objects) {
		if o.Kind == dbschema.KindTrigger && reached.Has(o.Table) {
			db.tempTriggers.on.Add(o.Table)
			statements = append(statements, syntax.ParseTrigger(o.SQL).Temporary(db.tempTriggers.nextName(), "main."+syntax.Quote(o.Table)))
		}
	}
	return db.conn.Run(statements...)
}

func (p *procedure) call(arguments change.Row, expected ...int64) (int64, error) {
	_, err := p.db.conn.Exec(p.sql, arguments...)
	refusal := conn.Refused(err)
	switch {
	case refusal == nil:
		return 0, err
	case !p.db.conn.InTransaction():
		return 0, &engine.TransactionEndedError{Reason: refusal.Reason}
	}
	result, err := strconv.ParseInt(strings.TrimSpace(refusal.Reason), 10, 64)
	if err != nil {
		return 0, refusal
	} else if !slices.Contains(expected, result) {
		return 0, engine.Unexpected(refusal.Reason)
	}
	return result, nil
}
