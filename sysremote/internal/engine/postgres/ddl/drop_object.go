package ddl

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// dropTableObjects removes the triggers, constraints and indexes that the new dump lacks or defines differently.
func (alt *alterer) dropTableObjects() error {
	for _, oid := range alt.tablesToDrop {
		if err := alt.dropForeignKeys(func(_ *relation, c constraint) bool { return c.Target == oid }, false); err != nil {
			return err
		}
	}
	if alt.fromOtherEngine() {
		return alt.dropTranslated()
	}
	for _, kind := range []string{kindTrigger, kindForeignKey, kindConstraint, kindIndex, kindKey} {
		for _, o := range alt.previous {
			if r := alt.build.tableOrPartition(o.Table); o.Kind == kind && r != nil {
				if err := alt.dropIfStale(r, o); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// tableObject returns a trigger, index or constraint as a dump would have it, or "", and the oid of its index if it has one.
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

// dropIfStale drops or renames an object that the new dump does not have as it is. It compares with the server's
// present definition, in which the renames have been applied as they were at the consolidated site.
func (alt *alterer) dropIfStale(r *relation, o engine.Object) error {
	sql, _ := r.tableObject(o.Kind, o.Name)
	same := func(next engine.Object) bool {
		if o.Kind == kindIndex {
			return withoutNames(next.SQL) == withoutNames(sql)
		}
		return strings.TrimSuffix(next.SQL, notValid) == strings.TrimSuffix(sql, notValid)
	}
	wanted := findObject(alt.build.objects, o)
	isUnchanged := wanted.SQL == o.SQL && !alt.namesChanged
	if sql == "" || wanted.SQL != "" && (isUnchanged || same(wanted)) {
		return nil
	}
	for _, next := range alt.build.objects {
		isEquivalent := o.Kind != kindTrigger && next.Kind == o.Kind && next.Table == o.Table && same(next)
		if !isEquivalent || findObject(alt.previous, next).SQL != "" {
			continue
		}
		rename := "ALTER TABLE " + r.sql() + " RENAME CONSTRAINT " + portable.Quote(o.Name)
		if o.Kind == kindIndex {
			rename = "ALTER INDEX " + quoteQualified(r.Schema, o.Name) + " RENAME"
		}
		if why, err := alt.db.try(rename + " TO " + portable.Quote(next.Name)); why == nil {
			return err
		}
	}
	return alt.drop(r, o.Kind, o.Name)
}

// drop also takes a constraint out of r, since several steps may each come upon the same foreign key.
func (alt *alterer) drop(r *relation, kind, name string) error {
	if _, index := r.tableObject(kind, name); index != 0 {
		if err := alt.dropForeignKeys(func(_ *relation, c constraint) bool { return c.Index == index }, true); err != nil {
			return err
		}
	}
	if err := alt.build.lock(r); err != nil {
		return err
	}
	switch kind {
	case kindTrigger:
		return alt.mustRun("", "DROP TRIGGER IF EXISTS "+portable.Quote(name)+" ON "+r.sql())
	case kindIndex:
		return alt.mustRun("", "DROP INDEX IF EXISTS "+quoteQualified(r.Schema, name))
	case kindKey:
		if err := dropDependentViews(alt, r, 0); err != nil { // A view's GROUP BY may depend on the key.
			return err
		}
	}
	r.Constraints = slices.DeleteFunc(slices.Clone(r.Constraints), func(c constraint) bool { return c.Name == name })
	return alt.mustRun("", "ALTER TABLE "+r.sql()+" DROP CONSTRAINT IF EXISTS "+portable.Quote(name))
}

// dropForeignKeys removes those of any table that are in the way. With recreate, they are created again at the end.
func (alt *alterer) dropForeignKeys(inTheWay func(*relation, constraint) bool, recreate bool) error {
	for _, r := range alt.build.relationList {
		for _, c := range r.Constraints {
			if c.Kind != "f" || !inTheWay(r, c) {
				continue
			}
			if recreate {
				alt.toRecreate = append(alt.toRecreate,
					engine.Object{Kind: kindForeignKey, Name: c.Name, Table: r.catalogName(), SQL: c.SQL})
			}
			if err := alt.drop(r, kindForeignKey, c.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropPartitions drops those that are gone or have other bounds, but only if they are empty.
// Their rows may belong in another partition, or have yet to be sent to this site's own remotes.
func (alt *alterer) dropPartitions() error {
	for _, o := range slices.Backward(alt.previous) {
		r := alt.build.tableOrPartition(o.Name)
		next := findObject(alt.build.objects, o)
		switch {
		case r == nil || o.SQL == next.SQL:
		case o.Kind == kindTable && r.PartitionKey != "" && o.SQL != "" && next.SQL != " PARTITION BY "+r.PartitionKey:
			return fmt.Errorf("the table %s is no longer partitioned by %s; extract this site again", o.Name, r.PartitionKey)
		case o.Kind == kindPartition && r.Parent != 0 && next.SQL != r.boundsSQL():
			if err := alt.dropPartition(r, o); err != nil {
				return err
			}
		}
	}
	return nil
}

// boundsSQL returns a partition's SQL as a dump would have it.
func (r *relation) boundsSQL() string {
	if r.PartitionKey == "" {
		return r.Bound
	}
	return r.Bound + " PARTITION BY " + r.PartitionKey
}

func (alt *alterer) dropPartition(r *relation, o engine.Object) error {
	if err := alt.build.lock(alt.build.byOID(r.Root)); err != nil {
		return err
	}
	if rows, err := alt.db.queryText("SELECT EXISTS (SELECT FROM " + r.sql() + ")::text"); err != nil {
		return err
	} else if rows == "true" {
		return &engine.UnfitRowsError{Table: alt.alteredTable(o.Table).Here, Reason: "its partition " + o.Name + " is gone"}
	}
	// To drop it while it is attached would take along the foreign keys that refer to its table.
	return alt.mustRunAll("ALTER TABLE "+alt.build.byOID(r.Parent).sql()+" DETACH PARTITION "+r.sql(), "DROP TABLE "+r.sql())
}
