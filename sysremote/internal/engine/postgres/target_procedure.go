package postgres

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// A procedure is called within a savepoint, where the server lets it neither commit nor roll back.
type procedure struct {
	targets
	ddl.Routine
	// calling is given for the call itself, which runs with the database's own settings.
	given, calling layout
	// inherited lists, as an array, the ids of the tables that it must not write and of their partitions.
	inherited string
}

func (t targets) Procedures(name string) (found []engine.Procedure, err error) {
	routines, err := ddl.New(t.db.main.conn).Routines(name)
	if err != nil {
		return nil, t.db.server.explain(err)
	}
	for _, r := range routines {
		if r.Procedure {
			columns := mapped(r.Parameters, func(p ddl.RoutineParameter) catalog.Column {
				return catalog.Column{Name: p.Name, Type: values.InLocale(p.Type, t.db.main.locale.moneyDecimals)}
			})
			given, err := t.db.checkedLayout(&catalog.Table{Columns: columns})
			if err != nil {
				return nil, err
			}
			found = append(found, &procedure{targets: t, Routine: r, given: given})
		}
	}
	switch {
	case len(found) > 0:
		return found, nil
	case len(routines) > 0:
		return nil, &engine.ConstraintError{Reason: "the name is that of a function, not of a procedure"}
	}
	return nil, &engine.ConstraintError{Reason: "there is no procedure of that name"}
}

func (p *procedure) Parameters() (parameters []engine.Parameter) {
	for i, c := range p.given.table.Columns {
		kind, _ := p.given.codecs[i].Portable()
		parameters = append(parameters, engine.Parameter{Name: c.Name, Declared: c.Type, Type: kind})
	}
	return parameters
}

func (p *procedure) Vet() error {
	if !p.Callable {
		return &engine.ConstraintError{Reason: "the user " + p.db.server.user() + " may not execute it"}
	}
	for i, parameter := range p.Routine.Parameters {
		switch {
		case i == p.Result() && parameter.Mode != "b":
			return &engine.ConstraintError{Reason: "its parameter " + parameter.Name + " is not INOUT, and so cannot give the result"}
		case parameter.Mode != "i" && parameter.Mode != "b":
			return &engine.ConstraintError{Reason: "its parameter " + parameter.Name + " is neither IN nor INOUT"}
		}
	}
	return p.try(func() error {
		_, err := p.db.main.prepare(p.statement(&params{layout: p.given}, make(change.Row, len(p.given.names))))
		return err
	})
}

func (p *procedure) statement(d *params, arguments change.Row) string {
	given := make([]string, len(arguments))
	for i, v := range arguments {
		given[i] = d.value(i, v)
	}
	return "CALL " + p.Name + "(" + commas(given) + ")"
}

func (p *procedure) Calls(work func(engine.Call) error) error {
	db := p.db
	db.tx.lookups.forget()
	before, err := p.writeCounters()
	if err != nil {
		return err
	}
	if p.calling, err = db.inspect().layoutInLocale(p.given); err != nil {
		return err
	}
	if err := db.tx.createConverters(p.calling); err != nil {
		return err
	}
	if err := p.actAsApplication(); err != nil {
		return err
	}
	if err := work(p.call); err != nil {
		return err
	}
	after, err := p.writeCounters()
	for i := range after {
		if !slices.Equal(before[i], after[i]) {
			return engine.WritesInherited(after[i][0])
		}
	}
	return err
}

// actAsApplication lets triggers, foreign keys and capture see what is written, until the agent's own next write.
func (p *procedure) actAsApplication() error {
	var statements []statement
	tx := &p.db.tx
	if tx.replica {
		statements = append(statements, statement{sql: "SET LOCAL session_replication_role = origin"})
	}
	if tx.uncaptured {
		statements = append(statements, sqlOf(emitSQL, p.db.capture.state.secret, string(messageApplication)))
	}
	if tx.replica, tx.uncaptured = false, false; statements == nil {
		return nil
	}
	_, err := p.db.main.run(statements...)
	return err
}

// writeCounters counts the rows that this transaction has written in each inherited table.
func (p *procedure) writeCounters() (counts [][]string, err error) {
	if p.inherited == "" {
		inherited := slices.DeleteFunc(slices.Clone(p.db.capture.tables), func(t *catalog.Table) bool { return !t.Inherited })
		found, err := p.db.main.queryArrays(`SELECT ARRAY(SELECT id::oid
			FROM unnest($1::text[]) name,
			LATERAL (SELECT to_regclass(name) UNION SELECT relid FROM pg_partition_tree(to_regclass(name))) part(id)
			WHERE id IS NOT NULL)`, mapped(inherited, ddl.QuotedName))
		if err != nil {
			return nil, err
		}
		p.inherited = found[0][0]
	}
	if p.inherited == "{}" {
		return nil, nil
	}
	return p.db.main.query(`SELECT id::regclass, pg_stat_get_xact_tuples_inserted(id) + pg_stat_get_xact_tuples_updated(id) +
		pg_stat_get_xact_tuples_deleted(id) FROM unnest($1::oid[]) id`, p.inherited)
}

func (p *procedure) call(arguments change.Row, expected ...int64) (int64, error) {
	main, d := p.db.main, params{layout: p.calling}
	sql := p.statement(&d, arguments)
	if d.err != nil {
		return 0, d.err
	}
	batch, err := main.batch(append([]statement{{sql: savepoint}}, main.locale.around(statement{sql: sql, args: d.args})...))
	if err != nil {
		return 0, err
	}
	var result int64
	answers, err := main.send(batch)
	if err == nil {
		result, err = procedureResult(answers[len(answers)/2], expected)
	}
	switch {
	case err == nil:
		return result, main.exec(release)
	case main.isOpen():
		return 0, cmp.Or(main.exec(undo), anyAsConstraintError(err))
	}
	return 0, err
}

func procedureResult(answer *pgconn.Result, expected []int64) (int64, error) {
	at := slices.IndexFunc(answer.FieldDescriptions, func(f pgconn.FieldDescription) bool {
		return catalog.SameName(f.Name, engine.ProcedureResult)
	})
	if at < 0 || len(answer.Rows) != 1 || answer.Rows[0][at] == nil {
		return 0, engine.Unexpected("NULL")
	}
	text := string(answer.Rows[0][at])
	result, err := strconv.ParseInt(text, 10, 64)
	if err != nil || result != 0 && !slices.Contains(expected, result) {
		return 0, engine.Unexpected(text)
	}
	return result, nil
}
