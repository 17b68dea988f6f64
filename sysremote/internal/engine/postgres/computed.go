package postgres

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

func (l layout) hasComputed() bool {
	return slices.ContainsFunc(l.table.Columns, func(c catalog.Column) bool { return c.Computed })
}

// withoutComputed leaves out the generated columns, which no statement may set, and which another site may have out of date.
func (l layout) withoutComputed(row change.Row) change.Row {
	if !l.hasComputed() {
		return row
	}
	row = slices.Clone(row)
	for i := range row {
		if l.table.Columns[i].Computed {
			row[i] = change.Value{}
		}
	}
	return row
}

// A computer supplies the generated columns that the server's log lacks, during one read of it.
type computer struct {
	capture *capture
	// columns holds an expression at the position of each Computed column, by table.
	columns map[change.TableID][]*rowExpression
}

func newComputer(c *capture) computer {
	all := computer{capture: c, columns: map[change.TableID][]*rowExpression{}}
	for _, t := range c.tables {
		if r := c.db.rows(t); r.hasComputed() {
			all.columns[t.ID] = computedColumns(r)
		}
	}
	return all
}

// computedColumns returns an expression at the position of each Computed column.
func computedColumns(r *rows) []*rowExpression {
	return mapped(r.table.Columns, func(column catalog.Column) *rowExpression {
		if !column.Computed {
			return nil
		}
		sql := r.table.Computation(column.Name).Expression
		return &rowExpression{rows: r, written: sql, sql: declared(sql, column), columns: r.mentioned(sql)}
	})
}

// fill gives a change's rows their generated values. If an expression no longer works, the table is to be compared anew.
func (all computer) fill(c *change.Change) error {
	for i, f := range all.columns[c.Table] {
		for _, row := range []change.Row{c.Old, c.New} {
			if f == nil || row == nil || row[i].Kind() != change.Null || all.capture.missed[f.table.Name] {
				continue
			}
			if err := f.compute(row, i); err != nil {
				if constraintErrorOf(err) == nil {
					return err
				}
				addTo(&all.capture.missed, f.table.Name)
			}
		}
	}
	return nil
}

// compute sets a column to the expression's value. Only the first of an expression's runs can fail for the schema's sake.
func (f *rowExpression) compute(row change.Row, column int) error {
	if f.result.Name == "" {
		err := f.db.main.withSavepoint(func() error {
			described, err := f.db.main.prepare(f.query(&params{layout: f.layout}, row))
			if err == nil {
				f.result = described.Fields[0]
			}
			return anyAsConstraintError(err)
		})
		if err != nil {
			return err
		}
	}
	text, err := f.value(row)
	row[column] = f.codecs[column].FromText(text)
	return err
}
