package postgres

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// The server does not tell whether ALTER TABLE had a USING. Hashes of each table's first rows, taken before, do.
var sampleTable = engine.ControlTable{Name: ourName + "sample", Key: []string{"id"}, Columns: []engine.ControlColumn{
	{Name: "id", Kind: change.Integer}, {Name: "columns", Kind: change.Text}, {Name: "files", Kind: change.Text},
	{Name: "hashes", Kind: change.Text},
}}

const (
	sampledRows = 16
	// resampleAfter is how long a full sample serves while its table is being written.
	resampleAfter = time.Minute
)

// A sample is what a table was like.
type sample struct {
	// columns changes with anything about a column, and files whenever the rows are rewritten.
	columns, files string
	rows           []sampledRow
}

// A sampledRow has a hash of each value, by its column's id. NULL, zero and the like have none, since many conversions keep them.
type sampledRow map[change.ColumnID]uint32

// samples keeps a sample of each captured table.
type samples struct {
	db *database
	// fullAt holds when a full sample was last taken of a table.
	fullAt map[change.TableID]time.Time
}

// stored returns the samples by their tables' ids.
func (s *samples) stored() (map[change.TableID]*sample, error) {
	all := map[change.TableID]*sample{}
	if there, err := s.db.HasControl(sampleTable.Name); !there {
		return all, err
	}
	return all, s.db.Query("SELECT id, columns, files, hashes FROM "+sampleTable.Name, nil, func(row change.Row) error {
		found := &sample{columns: row[1].Bytes(), files: row[2].Bytes()}
		all[change.TableID(row[0].Int())] = found
		return json.Unmarshal([]byte(row[3].Bytes()), &found.rows)
	})
}

// versions returns a sample without rows.
func (s *samples) versions(t *catalog.Table) (sample, error) {
	found, err := s.db.main.query(`SELECT
		(SELECT md5(string_agg(attnum || ':' || xmin, ' ' ORDER BY attnum)) FROM pg_attribute WHERE attrelid = id AND attnum > 0),
		(SELECT md5(string_agg(relfilenode::text, ' ' ORDER BY oid)) FROM pg_class
			WHERE oid IN (SELECT id UNION SELECT relid FROM pg_partition_tree(id))) FROM to_regclass($1) id`, ddl.QuotedName(t))
	if err != nil {
		return sample{}, err
	}
	return sample{columns: found[0][0], files: found[0][1]}, nil
}

var errOnlyRead = errors.New("the savepoint was only for reading")

// firstRows returns none if the table cannot be read at once, as while it is being altered.
func (s *samples) firstRows(t *catalog.Table, limit int) (rows []sampledRow, err error) {
	l, order := layoutOf(t), ""
	if len(t.Key) > 0 {
		order = " ORDER BY " + l.list("t.", t.Key)
	}
	short := mapped(l.names, func(name string) string {
		const sql = "CASE WHEN pg_column_size(t.%s) < %d THEN left(t.%[1]s::text, %[3]d) END"
		return fmt.Sprintf(sql, name, engine.LargestSampled, engine.SampledLength)
	})
	err = s.db.main.withSavepoint(func() error {
		if err := s.db.main.exec(lockTimeoutSQL(firstLockWait)); err != nil {
			return err
		}
		found, err := s.db.main.unprepared("SELECT " + commas(short) + " FROM " + l.name + " t" + order + " LIMIT " + strconv.Itoa(limit))
		if rows = mapped(found, l.hashes); err != nil && serverError(err) == nil {
			return err
		}
		return errOnlyRead
	})
	if errors.Is(err, errOnlyRead) {
		err = nil
	}
	return rows, err
}

// idleParts are what a plain cast adds to a value's text.
var idleParts = regexp.MustCompile(`(\.\d*[1-9])0+$|\.0+$| 00:00:00(\+00)?$|(:\d\d(?:\.\d+)?)\+00$| +$`)

func (l layout) hashes(texts [][]byte) sampledRow {
	row := sampledRow{}
	for i, text := range texts {
		plain := idleParts.ReplaceAllString(string(text), "$1$3")
		if plain == "true" {
			plain = "1"
		}
		if !slices.Contains([]string{"", "0", "false"}, plain) && !l.table.Columns[i].Computed {
			row[l.table.Columns[i].ID] = uint32(digest(plain))
		}
	}
	return row
}

func (s *samples) store(t *catalog.Table, taken sample) error {
	hashes, _ := json.Marshal(taken.rows) // It has only numbers.
	row := change.Row{change.Int(t.ID), change.String(taken.columns), change.String(taken.files), change.String(string(hashes))}
	_, err := s.db.Upsert(sampleTable, []string{"columns", "files", "hashes"}, row)
	return err
}

// install takes a sample of each table that is new or has changed.
func (s *samples) install(tables []*catalog.Table) error {
	if err := s.db.CreateControl(sampleTable); err != nil {
		return err
	}
	stored, err := s.stored()
	for _, t := range tables {
		var now sample
		if err == nil {
			now, err = s.versions(t)
		}
		if was := stored[t.ID]; err == nil && (was == nil || was.columns != now.columns || was.files != now.files) {
			if now.rows, err = s.firstRows(t, sampledRows); err == nil {
				err = s.store(t, now)
			}
		}
	}
	return err
}

// refresh comes before the commit. It leaves the sample of a table whose columns have changed, until that has been judged.
func (s *samples) refresh() error {
	due := slices.DeleteFunc(slices.Clone(s.db.capture.tables), func(t *catalog.Table) bool {
		return !s.db.tx.written[t.Name] || t.Inherited || time.Since(s.fullAt[t.ID]) < resampleAfter
	})
	if len(due) == 0 || s.db.tx.forked {
		return nil
	}
	stored, err := s.stored()
	for i := 0; err == nil && i < len(due); i++ {
		err = s.refreshOne(due[i], stored[due[i].ID])
	}
	return err
}

func (s *samples) refreshOne(t *catalog.Table, was *sample) error {
	now, err := s.versions(t)
	if err != nil || was == nil || was.columns != now.columns {
		return err
	}
	// A table that was rewritten after the snapshot looks empty.
	if now.rows, err = s.firstRows(t, sampledRows); len(now.rows) == 0 {
		return err
	}
	if len(now.rows) == sampledRows {
		s.fullAt[t.ID] = time.Now()
	}
	if was.files == now.files && slices.EqualFunc(was.rows, now.rows, maps.Equal) {
		return nil
	}
	return s.store(t, now)
}
