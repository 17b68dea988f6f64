package postgres

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// The server does not tell whether ALTER TABLE had a USING. Hashes of each table's values, as they were at the end of the log, do.
var sampleTable = engine.ControlTable{Name: ourName + "sample", Key: []string{"id"}, Columns: []engine.ControlColumn{
	{Name: "id", Kind: change.Integer}, {Name: "columns", Kind: change.Text}, {Name: "files", Kind: change.Text},
	{Name: "writer", Kind: change.Text}, {Name: "whole", Kind: change.Integer}, {Name: "hashes", Kind: change.Blob},
}}

const (
	// sampledValues bounds the sample of one table. Where one transaction has written several, they share twice that.
	sampledValues = 8192
	// fewestSampledRows are taken in any case, and followedValues is how far the server's log may fill a sample of one column.
	fewestSampledRows = 32
	followedValues    = 8 * sampledValues
)

// tableVersions are digests. columns changes with anything about a column, and files whenever the rows are rewritten.
type tableVersions struct{ columns, files string }

// A sample is what a table was like.
type sample struct {
	tableVersions
	// writer is the transaction that has written one of the rows. No row has it any more once ALTER TABLE has rewritten them.
	writer string
	// whole is set if it has all rows, and not only the first and the last.
	whole  bool
	values map[change.ColumnID]*columnSample
}

// A columnSample counts the values that a column must have unless it was converted.
type columnSample struct {
	counts map[witness]int
	// telling counts those that a conversion would change, and that were surely there when the column was altered.
	telling int
}

// A period says when a write was made, as far as its column's type in the server's log shows.
type period int

const (
	atAnyTime period = iota
	beforeAltering
	afterAltering
)

// follow adds or removes a value that was written.
func (s *sample) follow(column change.ColumnID, w witness, added bool, when period) {
	switch c := s.values[column]; {
	case c == nil:
	case added && len(c.counts) >= followedValues:
		s.whole = false
	case added:
		if c.counts[w]++; w.tells() && when == beforeAltering {
			c.telling++
		}
	case c.remove(w) && w.tells() && when != afterAltering:
		c.telling--
	}
}

// remove reports whether the value was there.
func (c *columnSample) remove(w witness) bool {
	count := c.counts[w]
	if count > 1 {
		c.counts[w]--
	} else {
		delete(c.counts, w)
	}
	return count > 0
}

// samples keeps a sample of each captured table that is this site's own.
type samples struct{ db *database }

// stored returns a table's sample, or nil.
func (s samples) stored(t *catalog.Table) (found *sample, err error) {
	if there, err := s.db.HasControl(sampleTable.Name); !there {
		return nil, err
	}
	sql := "SELECT columns, files, writer, whole, hashes FROM " + sampleTable.Name + " WHERE id = ?"
	err = s.db.Query(sql, change.Row{change.Int(t.ID)}, func(row change.Row) error {
		found = &sample{tableVersions: tableVersions{row[0].Bytes(), row[1].Bytes()}, writer: row[2].Bytes(), whole: row[3].Int() == 1}
		found.values = map[change.ColumnID]*columnSample{}
		hashes, err := change.DecodeRow(row[4].Bytes())
		for pair := range slices.Chunk(hashes, 2) {
			c := &columnSample{counts: map[witness]int{}}
			for four := range slices.Chunk([]byte(pair[1].Bytes()), 4) {
				w := witness(binary.BigEndian.Uint32(four))
				if c.counts[w]++; w.tells() {
					c.telling++
				}
			}
			found.values[change.ColumnID(pair[0].Int())] = c
		}
		return err
	})
	return found, err
}

// versions returns those that a table has now, and those of its sample, which are empty if it has none.
func (s samples) versions(t *catalog.Table) (now, sampled tableVersions, err error) {
	found, err := s.db.main.query(`SELECT
		(SELECT md5(string_agg(attnum || ':' || xmin, ' ' ORDER BY attnum)) FROM pg_attribute WHERE attrelid = rel AND attnum > 0),
		(SELECT md5(string_agg(relfilenode::text, ' ' ORDER BY oid)) FROM pg_class
			WHERE oid IN (SELECT rel UNION SELECT relid FROM pg_partition_tree(rel))), columns, files
		FROM to_regclass($1) rel LEFT JOIN `+ourName+`.`+sampleTable.Name+` ON id = $2`, ddl.QuotedName(t), fmt.Sprint(t.ID))
	if err != nil {
		return now, sampled, err
	}
	return tableVersions{found[0][0], found[0][1]}, tableVersions{found[0][2], found[0][3]}, nil
}

// textsSQL selects columns as the server's log spells them, and reads no large value.
func textsSQL(names []string) string {
	return commas(mapped(names, func(name string) string {
		const sql = "CASE pg_column_size(t.%s) < %d WHEN true THEN concat(t.%[1]s) WHEN false THEN repeat('.', %[3]d) END"
		return fmt.Sprintf(sql, name, engine.LargestSampled, len(tooLong))
	}))
}

var errOnlyRead = errors.New("the savepoint was only for reading")

// tryReading reports false if the server refuses, or if a table cannot be read at once, as while it is being altered.
func (s samples) tryReading(read func() error) (done bool, err error) {
	err = s.db.main.withSavepoint(func() error {
		if err := s.db.main.exec(lockTimeoutSQL(firstLockWait)); err != nil {
			return err
		}
		err := read()
		if done = err == nil; !done && serverError(err) == nil {
			return err
		}
		return errOnlyRead
	})
	if errors.Is(err, errOnlyRead) {
		err = nil
	}
	return done, err
}

// ends returns at most limit rows, the first and the last of a table, each followed by its xmin.
func (s samples) ends(t *catalog.Table, limit int) (rows [][][]byte, whole bool, err error) {
	l := layoutOf(t)
	from := "SELECT " + textsSQL(l.names) + ", t.xmin FROM " + l.name + " t"
	first, last := from, ""
	if key := mapped(t.Key, func(at int) string { return "t." + l.names[at] }); len(key) > 0 {
		first, last = from+" ORDER BY "+commas(key), from+" ORDER BY "+strings.Join(key, " DESC, ")+" DESC"
	}
	_, err = s.tryReading(func() (err error) {
		rows, err = s.db.main.unprepared(fmt.Sprint(first, " LIMIT ", limit+1))
		if whole = err == nil && len(rows) <= limit; len(rows) > limit && last != "" {
			var newest [][][]byte
			newest, err = s.db.main.unprepared(fmt.Sprint(last, " LIMIT ", limit/8))
			rows = append(rows[:limit-len(newest)], newest...)
		}
		return err
	})
	return rows, whole, err
}

// take stores a sample of about so many values. With keep, it leaves the former one if the table looks empty,
// as one does that was rewritten after the snapshot.
func (s samples) take(t *catalog.Table, now tableVersions, size int, keep bool) error {
	rows, whole, err := s.ends(t, max(fewestSampledRows, size/max(1, len(t.Columns))))
	if err != nil || keep && len(rows) == 0 {
		return err
	}
	var hashes change.Row
	key, writer, isWhole := witnessedKey(t), "", 0
	for i, c := range t.Columns {
		var list []byte
		for _, texts := range rows {
			if w, ok := witnessOf(texts, key, i); ok && !c.Computed {
				list = binary.BigEndian.AppendUint32(list, uint32(w))
			}
		}
		hashes = append(hashes, change.Int(c.ID), change.Borrow(list))
	}
	if len(rows) > 0 {
		writer = string(rows[0][len(t.Columns)])
	}
	if whole {
		isWhole = 1
	}
	_, err = s.db.Upsert(sampleTable, []string{"columns", "files", "writer", "whole", "hashes"}, change.Row{
		change.Int(t.ID), change.String(now.columns), change.String(now.files), change.String(writer), change.Int(isWhole),
		change.BlobOf(hashes.Encode()),
	})
	return err
}

// install takes a sample of each table that is new or has changed.
func (s samples) install(tables []*catalog.Table) error {
	if err := s.db.CreateControl(sampleTable); err != nil {
		return err
	}
	for _, t := range tables {
		if t.Inherited {
			continue
		}
		now, sampled, err := s.versions(t)
		if err == nil && now != sampled {
			err = s.take(t, now, sampledValues, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// refresh comes before the commit. It leaves the sample of a table whose columns have changed, until that has been judged.
func (s samples) refresh() error {
	due := slices.DeleteFunc(slices.Clone(s.db.capture.tables), func(t *catalog.Table) bool {
		return !s.db.tx.written[t.Name] || t.Inherited
	})
	if len(due) == 0 {
		return nil
	}
	if there, err := s.db.HasControl(sampleTable.Name); !there {
		return err
	}
	for _, t := range due {
		now, sampled, err := s.versions(t)
		if err == nil && now.columns == sampled.columns {
			err = s.take(t, now, min(sampledValues, 2*sampledValues/len(due)), true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
