package postgres

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// A tableSetup says how far one table is set up for capture.
type tableSetup struct {
	table *catalog.Table
	// parts are the table itself and then its partitions. There are none if it is gone.
	parts []physicalTable
	// byPartition is set if a new partition would have no replica identity, and no event trigger gives it one. The server
	// would refuse its updates if the table were published, so each partition is published by itself, once it has one.
	byPartition bool
	signature   signature
}

// A physicalTable is a table or one of its partitions.
type physicalTable struct {
	id, name string
	// fullIdentity is set if the log has the whole of its old rows, and hasTrigger if it needs no trigger or has ours.
	fullIdentity, hasTrigger bool
	// published is set if the publication names it, and filtered if that leaves out rows or columns.
	published, filtered bool
	holdsRows           bool
}

func (c *capture) setups(tables []*catalog.Table) ([]tableSetup, error) {
	found, err := c.db.main.queryArrays(`
		WITH RECURSIVE tree(place, id, depth) AS (
			SELECT place, to_regclass(name)::oid, 0 FROM unnest($1::text[]) WITH ORDINALITY given(name, place)
			UNION ALL SELECT place, inhrelid, depth + 1 FROM tree JOIN pg_inherits ON inhparent = id
			JOIN pg_class c ON c.oid = inhrelid AND relispartition)
		SELECT place - 1, id, format('%I.%I', nspname, relname), relreplident = 'f' OR relkind = 'f',
			relkind <> 'r' OR g.tgenabled = 'A', r.oid IS NOT NULL, coalesce(to_jsonb(r)->>'prqual', to_jsonb(r)->>'prattrs') IS NOT NULL,
			concat_ws(' ', id, relreplident, g.xmin, r.oid, p.xmin, (SELECT i.xmin FROM pg_inherits i WHERE inhrelid = id AND depth > 0)),
			CASE depth WHEN 0 THEN concat((`+columnsSQL+`), '/', (`+keySQL+`)) END,
			relfilenode, (`+definitionsSQL+`), CASE depth WHEN 0 THEN (`+labelsSQL+`) END,
			relkind = 'r',
			relkind = 'p' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = id AND indisprimary AND indimmediate AND indisvalid)
				AND NOT `+hasReleaseTriggerSQL+`,
			`+ddl.PartitionStorageSQL+`, pg_snapshot_xmin(pg_current_snapshot())
		FROM tree JOIN pg_class c ON c.oid = id AND relkind IN ('r', 'p', 'f') JOIN pg_namespace n ON n.oid = relnamespace
		LEFT JOIN pg_trigger g ON tgrelid = id AND tgname = '`+truncateTrigger+`'
		LEFT JOIN pg_publication p ON pubname = '`+ourName+`' LEFT JOIN pg_publication_rel r ON prrelid = id AND prpubid = p.oid
		ORDER BY place, depth, id`, mapped(tables, ddl.QuotedName))
	if err != nil {
		return nil, err
	}
	setups := mapped(tables, func(t *catalog.Table) tableSetup { return tableSetup{table: t} })
	for _, row := range found {
		is := func(i int) bool { return row[i] == sqlTrue }
		f := &setups[number(row[0])]
		if len(f.parts) == 0 {
			f.byPartition, f.signature.Storage = is(13), map[string]string{}
		}
		f.parts = append(f.parts, physicalTable{
			id: row[1], name: row[2], fullIdentity: is(3), hasTrigger: is(4),
			published: is(5), filtered: is(6), holdsRows: is(12),
		})
		s := &f.signature
		for i, sum := range []*int64{&s.Capture, &s.Columns, &s.Files, &s.Definitions} {
			*sum = digest(fmt.Sprint(*sum, " ", row[7+i]))
		}
		if row[14] != "" {
			s.Storage[row[1]] = row[14]
			s.Oldest = uint64(number(row[15]))
		}
		s.Parts, s.Labels = append(s.Parts, row[1]), append(s.Labels, strings.Fields(row[11])...)
	}
	for i := range setups {
		slices.Sort(setups[i].signature.Labels)
	}
	return setups, nil
}

// coveredBy reports whether the table is published, or else each of its partitions.
func (f tableSetup) coveredBy(published func(physicalTable) bool) bool {
	return published(f.parts[0]) || !slices.ContainsFunc(f.parts, func(p physicalTable) bool { return p.holdsRows && !published(p) })
}

func (f tableSetup) repairs() (script []string) {
	for _, p := range f.parts {
		if !p.fullIdentity {
			script = append(script, rememberIdentitySQL(p.id), "ALTER TABLE ONLY "+p.name+" REPLICA IDENTITY FULL")
		}
		if !p.hasTrigger {
			script = append(script,
				"CREATE OR REPLACE TRIGGER "+truncateTrigger+" BEFORE TRUNCATE ON "+p.name+" EXECUTE FUNCTION "+truncateFunction,
				"ALTER TABLE ONLY "+p.name+" ENABLE ALWAYS TRIGGER "+truncateTrigger)
		}
	}
	for i, p := range f.parts {
		wanted := f.byPartition && p.holdsRows || !f.byPartition && i == 0
		if p.published && (p.filtered || !wanted) {
			script = append(script, "ALTER PUBLICATION "+ourName+" DROP TABLE ONLY "+p.name)
		}
		if wanted && (p.filtered || !p.published) {
			script = append(script, "ALTER PUBLICATION "+ourName+" ADD TABLE ONLY "+p.name)
		}
	}
	return script
}
