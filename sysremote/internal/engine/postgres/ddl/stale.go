package ddl

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// dropTableObjects removes the triggers, constraints and indexes that the last blueprint had and the next has not, or not so.
func (f *alterer) dropTableObjects() error {
	for _, oid := range f.tablesToDrop {
		if err := f.dropForeignKeys(func(_ *relation, c constraint) bool { return c.Target == oid }, false); err != nil {
			return err
		}
	}
	if f.fromOtherEngine() {
		return f.dropTranslated()
	}
	for _, kind := range []string{kindTrigger, kindForeignKey, kindConstraint, kindIndex, kindKey} {
		for _, o := range f.previous {
			if r := f.find(o.Table); o.Kind == kind && r != nil {
				if err := f.dropIfStale(r, o); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// tableObject returns one of a table's as a blueprint would have it, and the index that it is or has. Its SQL is empty if there is none.
func (r *relation) tableObject(kind, name string) (sql string, index uint32) {
	for _, t := range r.Triggers {
		if kind == kindTrigger && t.Name == name {
			return t.SQL, 0
		}
	}
	for _, x := range r.Indexes {
		if kind == kindIndex && x.Name == name && !x.Backing {
			return x.withPartitionsSQL(), x.OID
		}
	}
	for _, c := range r.Constraints {
		if kind == constraintKinds[c.Kind] && c.Name == name {
			if c.Kind == "f" {
				return c.SQL, 0
			}
			return c.SQL, c.Index
		}
	}
	return "", 0
}

// dropIfStale goes by the server's own words, which have followed the renames here as they did at the consolidated site.
func (f *alterer) dropIfStale(r *relation, o engine.Object) error {
	sql, _ := r.tableObject(o.Kind, o.Name)
	same := func(next engine.Object) bool {
		if o.Kind == kindIndex {
			return withoutNames(next.SQL) == withoutNames(sql)
		}
		return strings.TrimSuffix(next.SQL, notValid) == strings.TrimSuffix(sql, notValid)
	}
	if next := findObject(f.objects, o); sql == "" || next.SQL != "" && (same(next) || next.SQL == o.SQL && !f.namesChanged) {
		return nil
	}
	for _, next := range f.objects {
		if o.Kind == kindTrigger || next.Kind != o.Kind || next.Table != o.Table || !same(next) || findObject(f.previous, next).SQL != "" {
			continue
		}
		rename := "ALTER TABLE " + r.sql() + " RENAME CONSTRAINT " + portable.Quote(o.Name)
		if o.Kind == kindIndex {
			rename = "ALTER INDEX " + quoteQualified(r.Schema, o.Name) + " RENAME"
		}
		if refusal, err := f.schema.attempt(rename + " TO " + portable.Quote(next.Name)); refusal == "" {
			return err
		}
	}
	return f.drop(r, o.Kind, o.Name)
}

// drop keeps the layout up to date as to foreign keys, since several steps may each come upon the same one.
func (f *alterer) drop(r *relation, kind, name string) error {
	if _, index := r.tableObject(kind, name); index != 0 {
		if err := f.dropForeignKeys(func(_ *relation, c constraint) bool { return c.Index == index }, true); err != nil {
			return err
		}
	}
	if err := f.schema.lock(r); err != nil {
		return err
	}
	switch kind {
	case kindTrigger:
		return f.mustRun("", "DROP TRIGGER IF EXISTS "+portable.Quote(name)+" ON "+r.sql())
	case kindIndex:
		return f.mustRun("", "DROP INDEX IF EXISTS "+quoteQualified(r.Schema, name))
	case kindKey:
		if err := f.setAside(r, 0); err != nil { // A view's GROUP BY may rest on the key.
			return err
		}
	}
	r.Constraints = slices.DeleteFunc(slices.Clone(r.Constraints), func(c constraint) bool { return c.Name == name })
	return f.mustRun("", "ALTER TABLE "+r.sql()+" DROP CONSTRAINT IF EXISTS "+portable.Quote(name))
}

// dropForeignKeys removes those of any table that are in the way. If lifted, they are made again at the end.
func (f *alterer) dropForeignKeys(inTheWay func(*relation, constraint) bool, lifted bool) error {
	for _, r := range f.relationList {
		for _, c := range r.Constraints {
			if c.Kind != "f" || !inTheWay(r, c) {
				continue
			}
			if lifted {
				f.toRecreate = append(f.toRecreate, engine.Object{Kind: kindForeignKey, Name: c.Name, Table: r.catalogName(), SQL: c.SQL})
			}
			if err := f.drop(r, kindForeignKey, c.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropPartitions drops only empty ones: their rows may belong in another, or be owed to remotes below.
func (f *alterer) dropPartitions() error {
	for _, o := range slices.Backward(f.previous) {
		r := f.find(o.Name)
		next := findObject(f.objects, o)
		switch {
		case r == nil:
		case o.Kind == kindTable && o.SQL != next.SQL && r.PartitionKey != "" && o.SQL != "" && next.SQL != " PARTITION BY "+r.PartitionKey:
			return fmt.Errorf("the table %s is no longer partitioned by %s; extract this site again", o.Name, r.PartitionKey)
		case o.Kind == kindPartition && r.Parent != 0 && next.SQL != o.SQL && next.SQL != r.boundsSQL():
			if err := f.dropPartition(r, o); err != nil {
				return err
			}
		}
	}
	return nil
}

// boundsSQL returns what a blueprint says of a partition.
func (r *relation) boundsSQL() string {
	if r.PartitionKey == "" {
		return r.Bound
	}
	return r.Bound + " PARTITION BY " + r.PartitionKey
}

func (f *alterer) dropPartition(r *relation, o engine.Object) error {
	if err := f.schema.lock(f.byOID(r.Root)); err != nil {
		return err
	}
	if rows, err := f.schema.queryText("SELECT EXISTS (SELECT FROM " + r.sql() + ")::text"); err != nil {
		return err
	} else if rows == "true" {
		return &engine.Misfit{Table: f.alteredTable(o.Table).Here, Reason: "its partition " + o.Name + " is gone"}
	}
	// To drop it while it is attached would take along the foreign keys that refer to its table.
	return f.mustRunAll("ALTER TABLE "+f.byOID(r.Parent).sql()+" DETACH PARTITION "+r.sql(), "DROP TABLE "+r.sql())
}
