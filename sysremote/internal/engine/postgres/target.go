package postgres

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// targets is the database seen as [engine.Targets].
type targets struct{ db *database }

func (db *database) Targets() engine.Targets { return targets{db} }

// try runs steps in a savepoint. If the server refuses them, the transaction goes on.
func (t targets) try(steps func() error) error {
	return anyAsConstraintError(t.db.main.withSavepoint(steps))
}

// ianaNames holds the server's encodings that IANA calls otherwise, except for those of Windows and ISO.
var ianaNames = map[string]string{
	"UTF8": "UTF-8", "KOI8R": "KOI8-R", "KOI8U": "KOI8-U", "WIN866": "IBM866", "EUC_CN": "GB2312", "EUC_JP": "EUC-JP", "EUC_KR": "EUC-KR",
	"LATIN7": "ISO-8859-13", "LATIN9": "ISO-8859-15",
}

func (t targets) Encoding() (string, error) {
	name := t.db.main.encoding()
	if known, ok := ianaNames[name]; ok {
		return known, nil
	}
	return strings.NewReplacer("WIN", "windows-", "ISO_8859_", "ISO-8859-").Replace(name), nil
}

func (t targets) Table(name string) (*engine.TargetTable, error) {
	table, err := ddl.New(t.db.main.conn).TargetTable(name)
	for i := 0; table != nil && i < len(table.Columns); i++ {
		table.Columns[i].Type = values.InLocale(table.Columns[i].Type, t.db.main.locale.moneyDecimals)
	}
	return table, t.db.server.explain(err)
}

func (t targets) Type(typing engine.SourceType) (string, error) {
	name, err := ddl.New(t.db.main.conn).TargetType(typing)
	return name, t.db.server.explain(err)
}

func (targets) Spelling(name string) string { return catalog.Fold(name) }

func (targets) Quoted(table string) (whole, bare string) {
	return ddl.QuotedName(&catalog.Table{Name: table}), ddl.BareName(table)
}

func (t targets) MakeRoom(table string) error {
	whole, bare := t.Quoted(table)
	schema := strings.TrimSuffix(whole, "."+bare)
	if there, err := t.db.main.value("SELECT to_regnamespace($1)", schema); there != "" || err != nil {
		return err
	}
	return t.Alter("CREATE SCHEMA " + schema)
}

func (t targets) IndexSQL(table string, columns []string, unique bool) (string, error) {
	whole, _ := t.Quoted(table)
	terms := mapped(columns, func(name string) portable.Term { return portable.Term{Name: name} })
	return portable.Index{Unique: unique, Columns: terms}.SQL(whole), nil
}

func (t targets) Alter(sql string) error {
	defer t.db.forgetSchema()
	return t.try(func() error {
		_, err := t.db.main.unprepared(sql)
		return err
	})
}

func (t targets) Attempt(steps func() error) error {
	defer t.db.forgetSchema()
	defer func() { t.db.tx.hasConverters = false }() // A rollback may have taken them along.
	if err := t.db.beforeSchemaChange(); err != nil {
		return err
	}
	return t.db.main.withSavepoint(steps)
}

// A targetFormula works out an expression for many rows at once.
type targetFormula struct {
	targets
	// sql runs with our settings, and localSQL, unless it is empty, with the database's own.
	sql, localSQL string
	operands      []engine.Operand
	// given has a column for each operand, and one more, so that even a constant has a row to be worked out for.
	given  layout
	result string
}

func (t targets) Formula(e engine.Expression, into string) (engine.Formula, error) {
	q := &targetFormula{targets: t, operands: e.Operands}
	table := new(catalog.Table)
	for i, operand := range e.Operands {
		if values.For(operand.Type).Cast() == "money" {
			operand.Type = values.InLocale("money", t.db.main.locale.moneyDecimals)
		}
		table.Columns = append(table.Columns, catalog.Column{Name: "of operand " + strconv.Itoa(i+1), Type: operand.Type})
	}
	table.Columns = append(table.Columns, catalog.Column{Type: "text"})
	q.given = layoutOf(table)
	q.sql = formulaSQL(e, q.given, into, "")
	if len(t.db.main.locale.settings) > 0 {
		local, err := t.db.inspect().layoutInLocale(q.given)
		if err != nil {
			return nil, err
		}
		q.localSQL = formulaSQL(e, local, into, textFunction)
	}
	return q, t.try(q.check)
}

// formulaSQL passes each result through a function, if one is named.
func formulaSQL(e engine.Expression, given layout, into, function string) string {
	// The operands get names that no column of a table in a subquery has.
	arrays, expression, named := allArrays(given), e.Pieces[0], []string{`n AS ":"`}
	for i, value := range arrays.values()[:len(e.Operands)] {
		name := fmt.Sprintf(`":%d"`, i+1)
		expression, named = expression+name+e.Pieces[i+1], append(named, value+" AS "+name)
	}
	expression = "(SELECT " + enclosed(expression) + ")"
	if into != "" {
		expression += "::" + castTo(into)
	}
	return "SELECT " + function + "(" + expression + ") FROM (SELECT " + commas(named) + " FROM " + arrays.from() + `) ":" ORDER BY ":"`
}

// castTo rounds a number or a time as an assignment would, but cuts no text.
func castTo(declared string) string {
	if strings.HasPrefix(declared, "char") || strings.HasPrefix(declared, "bit") {
		return values.For(declared).Cast()
	}
	return declared
}

func allArrays(l layout) *columnArrays {
	columns := make([]int, len(l.names))
	for i := range columns {
		columns[i] = i
	}
	return l.newArrays(columns)
}

func (q *targetFormula) check() error {
	main := q.db.main
	described, err := main.prepare(q.sql)
	if err != nil {
		return err
	}
	if len(described.Fields) != 1 || len(described.ParamOIDs) != len(q.given.names) {
		return &engine.ConstraintError{Reason: "it is not one expression over source columns written as :name"}
	}
	// Rights are checked, and constants worked out, only when it runs.
	if _, err := main.run(statement{sql: q.sql, args: allArrays(q.given).args(), formats: allBinary}); err != nil {
		return err
	}
	field := described.Fields[0]
	q.result, err = main.value("SELECT format_type($1, $2)", fmt.Sprint(field.DataTypeOID), fmt.Sprint(field.TypeModifier))
	return err
}

func (q *targetFormula) Type() string { return q.result }

func (q *targetFormula) Values(rows []change.Row) (results []change.Value, err error) {
	arrays, given := allArrays(q.given), make(change.Row, len(q.given.names))
	for _, row := range rows {
		for i, operand := range q.operands {
			given[i] = row[operand.Column]
		}
		if err := arrays.add(given); err != nil {
			return nil, err
		}
	}
	if q.localSQL != "" {
		if err := q.db.tx.needConverters(); err != nil {
			return nil, err
		}
	}
	evaluate := func() error {
		answers, err := q.db.main.run(statement{sql: cmp.Or(q.localSQL, q.sql), args: arrays.args(), formats: allBinary})
		if err != nil {
			return err
		}
		codec := values.For(q.result)
		results = mapped(answers[0].Rows, func(row [][]byte) change.Value { return codec.FromText(row[0]) })
		return nil
	}
	err = q.try(func() error { return q.db.main.inLocale(evaluate) })
	return results, err
}
