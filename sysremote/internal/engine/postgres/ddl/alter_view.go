package ddl

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/engine"
)

// A droppedView was in the way of an alteration, and is created again after it.
type droppedView struct {
	Name, SQL string
	// Extras are the statements that give it back its triggers, its grants and its owner.
	Extras []string
}

// dependentViewsSQL finds the views that depend on the relation $1 or on its column $2, and itself if $3. The topmost come first.
const dependentViewsSQL = `
	WITH RECURSIVE uses AS NOT MATERIALIZED (
		SELECT ev_class AS id, refobjid AS base, refobjsubid AS part FROM pg_depend JOIN pg_rewrite r ON r.oid = objid
		WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass AND ev_class <> refobjid
			AND rulename = '_RETURN'),
	above(id, height) AS (
		SELECT $1::int8::oid, 0
		UNION SELECT uses.id, height + 1 FROM above JOIN uses ON base = above.id AND (height > 0 OR $2::int IN (0, part))
			AND height < 100)
	SELECT c.oid::regclass::text AS name, ` + viewSQL + ` AS sql, ARRAY(
		SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid
		UNION ALL SELECT format('GRANT %s ON %s TO %s%s', privilege_type, c.oid::regclass, CASE grantee WHEN 0 THEN 'PUBLIC'
			ELSE grantee::regrole::text END,
			CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) FROM aclexplode(relacl) WHERE grantee <> relowner
		UNION ALL SELECT format('ALTER VIEW %s OWNER TO %s', c.oid::regclass, relowner::regrole)) AS extras
	FROM pg_class c JOIN (SELECT id, max(height) AS height FROM above GROUP BY id) a ON a.id = c.oid
	WHERE relkind = 'v' AND (height > 0 OR $3) ORDER BY height DESC, c.oid`

// dropDependentViews drops the views that depend on a relation or on one column of it, and the relation if it is a view.
func dropDependentViews(alt *alterer, r *relation, column int) error {
	var views []droppedView
	err := alt.db.withQualifiedNames(func() (err error) {
		views, err = queryRows[droppedView](alt.db, dependentViewsSQL, int64(r.OID), column, r.Kind == "v")
		return err
	})
	if err != nil {
		return err
	}
	for _, v := range views {
		if err := alt.mustRun("", "DROP VIEW "+v.Name); err != nil {
			return err
		}
	}
	alt.droppedViews = append(alt.droppedViews, views...)
	return nil
}

// dropViews drops those that change or have left the dump. One that has left stays if a view made at the remote needs it.
func dropViews(alt *alterer) error {
	var gone []engine.Object
	for _, o := range slices.Backward(alt.previous) {
		if o.Kind != kindView {
			continue
		}
		if next := findObject(alt.build.objects, o); next.SQL == "" {
			gone = append(gone, o)
		} else if next.SQL != o.SQL || alt.namesChanged || len(alt.tablesToDrop) > 0 {
			oid, err := alt.db.lookUp(kindView, o.Name)
			if r := alt.build.byOID(oid); r != nil && r.Kind == "v" {
				err = dropDependentViews(alt, r, 0)
			}
			if err != nil {
				return err
			}
		}
	}
	for _, o := range gone {
		alt.droppedViews = slices.DeleteFunc(alt.droppedViews, func(v droppedView) bool { return v.Name == o.Name })
		if _, err := alt.db.try("DROP VIEW " + o.Name); err != nil {
			return err
		}
	}
	return nil
}

// restoreViews creates again those that were made at the remote, now that the builder has created the dump's.
func restoreViews(alt *alterer) error {
	for _, v := range slices.Backward(alt.droppedViews) {
		o := engine.Object{Kind: kindView, Name: v.Name, SQL: v.SQL}
		missing, err := alt.build.isMissing(o)
		if missing && findObject(alt.build.objects, o).SQL != "" {
			continue // The builder has said why it is left out.
		}
		if missing && err == nil {
			var why *rejection
			if why, err = alt.db.try(v.SQL); why != nil {
				return fmt.Errorf("this site's view %s would no longer work (%s); drop it, and make it anew afterwards",
					v.Name, why.text)
			}
		}
		for i := 0; err == nil && i < len(v.Extras); i++ {
			extra := engine.Object{Kind: "trigger, grant or owner", Name: "(" + v.Extras[i] + ")", Table: v.Name}
			err = alt.build.runOptional(extra, v.Extras[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
