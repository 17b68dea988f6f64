package postgres

import (
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// control runs the SQL of the agent's own tables, and remembers how it reads in PostgreSQL.
type control struct {
	db         *database
	translated map[string]translation
	temporary  map[string]bool
}

type translation struct {
	sql string
	// ours is set if it names a table of the agent's.
	ours bool
}

// translate numbers the parameters and gives the agent's tables their schema, so
// that the search path stays the application's.
func (c *control) translate(sql string) translation {
	t, known := c.translated[sql]
	if known {
		return t
	}
	var text strings.Builder
	count, tokens := 0, sqltoken.Tokens(slices.Collect(ddl.Dialect().All(sql)))
	for i, token := range tokens {
		name := catalog.Fold(token.Text)
		isDotted := tokens.At(i-1).Is(".") || tokens.At(i+1).Is(".")
		switch {
		case token.Is("?"):
			count++
			token.Text = "$" + strconv.Itoa(count)
		case token.Kind != sqltoken.Word || !strings.HasPrefix(name, ourName) || isDotted:
		case c.temporary[name]:
			t.ours, token.Text = true, "pg_temp."+token.Text
		default:
			t.ours, token.Text = true, ourName+"."+token.Text
		}
		text.WriteString(token.Text)
	}
	t.sql = text.String()
	if c.translated == nil || len(c.translated) >= maxPrepared {
		c.translated = map[string]translation{}
	}
	c.translated[sql] = t
	return t
}

func (c *control) statement(sql string, args []change.Value) statement {
	st := statement{sql: c.translate(sql).sql}
	escapes := c.escapes(sql)
	for _, v := range args {
		if escapes && v.Kind() == change.Text {
			v = change.String(escape(string(argumentOf(v))))
		}
		st.args, st.formats = append(st.args, argumentOf(v)), append(st.formats, formatOf(v.Kind() == change.Blob))
	}
	return st
}

// query is statement for one whose blobs are to come back as they are.
func (c *control) query(sql string, args []change.Value) (statement, error) {
	st := c.statement(sql, args)
	if c.translate(sql).ours {
		st.results = allBinary // The agent's tables have only types that binaryResultOf reads.
		return st, nil
	}
	d, err := c.db.main.prepare(st.sql)
	if err == nil {
		st.results = mapped(d.Fields, func(f pgconn.FieldDescription) int16 { return formatOf(f.DataTypeOID == pgtype.ByteaOID) })
	}
	return st, err
}

func (c *control) run(sql string, args []change.Value) (*pgconn.Result, error) {
	st, err := c.query(sql, args)
	if err != nil {
		return nil, err
	}
	results, err := c.db.main.run(st)
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

func (c *control) Exec(sql string, args ...change.Value) (changed int64, err error) {
	run := func() error {
		result, err := c.run(sql, args)
		if err == nil {
			changed = result.CommandTag.RowsAffected()
		}
		return err
	}
	if c.db.options.ReadOnly {
		return 0, c.db.server.errorf("it was opened to be read only")
	}
	if c.translate(sql).ours {
		err = run()
		return changed, err
	}
	err = c.db.tx.inWrite(func() error {
		if err := c.db.beforeSchemaChange(); err != nil {
			return err
		}
		return run()
	})
	return changed, err
}

func (c *control) Query(sql string, args []change.Value, each func(change.Row) error) error {
	result, err := c.run(sql, args)
	if err != nil {
		return err
	}
	return c.eachRow(sql, result, each)
}

func (c *control) eachRow(sql string, result *pgconn.Result, each func(change.Row) error) error {
	row, escapes := make(change.Row, len(result.FieldDescriptions)), c.escapes(sql)
	for _, data := range result.Rows {
		for i := range row {
			row[i] = resultOf(result.FieldDescriptions[i], data[i])
			if escapes && row[i].Kind() == change.Text {
				row[i] = change.String(unescape(row[i].Bytes()))
			}
		}
		if err := each(row); err != nil {
			return err
		}
	}
	return nil
}

func (c *control) Upsert(table engine.ControlTable, update []string, rows ...change.Row) (int64, error) {
	return c.Exec(table.OnConflictSQL(update, len(rows)), slices.Concat(rows...)...)
}

func (c *control) QueryPage(sql string, args []change.Value, page engine.Page, each func(change.Row) error) error {
	return c.Query(page.LimitSQL(sql), args, each)
}

func (c *control) ExecLater(sql string, args ...change.Value) error {
	verb, _, _ := strings.Cut(sql, " ")
	if !c.db.tx.writing || !c.translate(sql).ours || verb != "INSERT" && verb != "UPDATE" && verb != "DELETE" {
		_, err := c.Exec(sql, args...)
		return err
	}
	return c.db.main.queue.add(c.db.main, c.statement(sql, args))
}

func (c *control) UpsertLater(table engine.ControlTable, update []string, rows ...change.Row) error {
	return c.ExecLater(table.OnConflictSQL(update, len(rows)), slices.Concat(rows...)...)
}

func (c *control) QueryAll(queries []engine.Query, page engine.Page) (_ [][]change.Row, err error) {
	statements := make([]statement, len(queries))
	for i, q := range queries {
		if statements[i], err = c.query(page.LimitSQL(q.SQL), q.Args); err != nil {
			return nil, err
		}
	}
	results, err := c.db.main.run(statements...)
	all := make([][]change.Row, len(results))
	for i := 0; err == nil && i < len(results); i++ {
		err = c.eachRow(page.LimitSQL(queries[i].SQL), results[i], func(row change.Row) error {
			all[i] = append(all[i], slices.Clone(row))
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}
