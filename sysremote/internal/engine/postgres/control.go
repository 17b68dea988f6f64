package postgres

import (
	"encoding/binary"
	"fmt"
	"math"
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

var controlTypes = map[change.Kind]string{
	change.Integer: "bigint", change.Real: "double precision", change.Text: `text COLLATE "C"`, change.Blob: "bytea",
}

func (c *control) CreateControl(table engine.ControlTable) error {
	name := catalog.Fold(table.Name)
	if !strings.HasPrefix(name, ourName) {
		return c.db.server.errorf("the agent's table %s needs a name that starts with %s", table.Name, ourName)
	}
	full := ourName + "." + quote(name)
	if table.Temporary {
		full = "pg_temp." + quote(name)
		if !c.temporary[name] {
			addTo(&c.temporary, name)
			clear(c.translated)
		}
	} else if err := c.createSchema(); err != nil {
		return err
	}
	// Another tool's publication FOR ALL TABLES has ours too, and the server then wants to know each row that changes.
	identity := ""
	if len(table.Key) == 0 && !table.Temporary {
		identity = "; ALTER TABLE " + full + " REPLICA IDENTITY FULL"
	}
	if there, err := c.HasControl(name); err != nil || there && identity == "" {
		return err
	} else if there {
		return c.db.main.exec(identity)
	}
	parts := mapped(table.Columns, func(c engine.ControlColumn) string { return quote(c.Name) + " " + controlTypes[c.Kind] })
	if len(table.Key) > 0 {
		parts = append(parts, "PRIMARY KEY ("+commas(mapped(table.Key, quote))+")")
	}
	script := "CREATE TABLE " + full + " (" + commas(parts) + ")" + identity
	if len(table.Index) > 0 {
		script += fmt.Sprintf("; CREATE INDEX %s ON %s (%s)", quote(name+"_index"), full, commas(mapped(table.Index, quote)))
	}
	for _, column := range table.Columns {
		if table.Large && column.Kind == change.Blob { // Blocks and messages are compressed already.
			script += "; ALTER TABLE " + full + " ALTER " + quote(column.Name) + " SET STORAGE EXTERNAL"
		}
	}
	if err := c.db.main.exec(script); err != nil {
		return err
	}
	return c.keepPrivate("TABLE", full)
}

// keepPrivate takes back what default privileges gave away of a new TABLE, SEQUENCE or SCHEMA: ours hold keys.
func (c *control) keepPrivate(kind, name string) error {
	query := "SELECT relacl, relowner FROM pg_class WHERE oid = $1::text::regclass"
	if kind == "SCHEMA" {
		query = "SELECT nspacl, nspowner FROM pg_namespace WHERE nspname = $1"
	}
	others, err := c.db.main.value(`SELECT string_agg(DISTINCT ', ' || grantee::regrole::text, '')
		FROM (`+query+`) object(rights, owner), aclexplode(rights) WHERE grantee NOT IN (0, owner)`, name)
	if err != nil {
		return err
	}
	return c.db.main.exec("REVOKE ALL ON " + kind + " " + name + " FROM PUBLIC" + others)
}

func (c *control) createSchema() error {
	if there, err := c.db.main.value("SELECT 1 FROM pg_namespace WHERE nspname = $1", ourName); there != "" || err != nil {
		return err
	}
	if err := c.db.main.exec("CREATE SCHEMA " + ourName); err != nil {
		return err
	}
	return c.keepPrivate("SCHEMA", ourName)
}

func (c *control) HasControl(name string) (bool, error) {
	there, err := c.db.main.value(`SELECT 1 FROM pg_class WHERE relname = $1 AND relkind = 'r'
		AND relnamespace IN ((SELECT oid FROM pg_namespace WHERE nspname = $2), pg_my_temp_schema())`, catalog.Fold(name), ourName)
	return there != "", err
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

// argumentOf mends text that PostgreSQL cannot hold. The agent's own text is for people to read, and may quote any value.
func argumentOf(v change.Value) []byte {
	switch v.Kind() {
	case change.Integer:
		return strconv.AppendInt(nil, v.Int(), 10)
	case change.Real:
		return strconv.AppendFloat(nil, v.Float(), 'g', -1, 64)
	case change.Text:
		return append([]byte{}, strings.ToValidUTF8(strings.ReplaceAll(v.Bytes(), "\x00", "\uFFFD"), "\uFFFD")...)
	case change.Blob:
		return append([]byte{}, v.Bytes()...)
	default:
		return nil
	}
}

// resultOf reads a value that belongs to no column of the application's.
func resultOf(field pgconn.FieldDescription, data []byte) change.Value {
	if data == nil {
		return change.NullValue()
	} else if field.Format == pgtype.BinaryFormatCode {
		return binaryResultOf(field.DataTypeOID, data)
	}
	switch field.DataTypeOID {
	case pgtype.BoolOID:
		return change.Bool(string(data) == sqlTrue)
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID:
		if n, err := strconv.ParseInt(string(data), 10, 64); err == nil {
			return change.Int(n)
		}
	case pgtype.Float4OID, pgtype.Float8OID:
		if f, err := strconv.ParseFloat(string(data), 64); err == nil {
			return change.Float(f)
		}
	}
	return change.String(string(data))
}

func binaryResultOf(oid uint32, data []byte) change.Value {
	switch oid {
	case pgtype.ByteaOID:
		return change.Bytes(data)
	case pgtype.BoolOID:
		return change.Bool(data[0] != 0)
	case pgtype.Int4OID:
		return change.Int(int64(int32(binary.BigEndian.Uint32(data))))
	case pgtype.Int8OID:
		return change.Int(int64(binary.BigEndian.Uint64(data)))
	case pgtype.Float8OID:
		return change.Float(math.Float64frombits(binary.BigEndian.Uint64(data)))
	case pgtype.NumericOID: // That is the type of a sum.
		text, _ := pgtype.NumericCodec{}.DecodeDatabaseSQLValue(pgtype.NewMap(), oid, pgtype.BinaryFormatCode, data)
		return resultOf(pgconn.FieldDescription{DataTypeOID: oid}, fmt.Append(nil, text))
	}
	return change.String(string(data))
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
