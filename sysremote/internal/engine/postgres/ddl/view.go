package ddl

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/engine"
)

// A droppedView is one that has been dropped for a moment.
type droppedView struct {
	Name, SQL string
	// Fittings give it back its triggers, its grants and its owner.
	Fittings []string
}

// dependentViewsSQL finds the views that rest on the relation $1 or on its column $2, and itself if $3. The topmost come first.
const dependentViewsSQL = `
	WITH RECURSIVE rests AS NOT MATERIALIZED (
		SELECT ev_class AS id, refobjid AS base, refobjsubid AS part FROM pg_depend JOIN pg_rewrite r ON r.oid = objid
		WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass AND ev_class <> refobjid AND rulename = '_RETURN'),
	above(id, height) AS (
		SELECT $1::int8::oid, 0
		UNION SELECT rests.id, height + 1 FROM above JOIN rests ON base = above.id AND (height > 0 OR $2::int IN (0, part)) AND height < 100)
	SELECT c.oid::regclass::text AS name, ` + viewSQL + ` AS sql, ARRAY(
		SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid
		UNION ALL SELECT format('GRANT %s ON %s TO %s%s', privilege_type, c.oid::regclass, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
			CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) FROM aclexplode(relacl) WHERE grantee <> relowner
		UNION ALL SELECT format('ALTER VIEW %s OWNER TO %s', c.oid::regclass, relowner::regrole)) AS fittings
	FROM pg_class c JOIN (SELECT id, max(height) AS height FROM above GROUP BY id) a ON a.id = c.oid
	WHERE relkind = 'v' AND (height > 0 OR $3) ORDER BY height DESC, c.oid`

// setAside drops the views that rest on a relation or on one column of it, and the relation if it is a view.
func (f *alterer) setAside(r *relation, column int) error {
	var views []droppedView
	err := f.schema.withQualifiedNames(func() (err error) {
		views, err = queryRows[droppedView](f.schema, dependentViewsSQL, int64(r.OID), column, r.Kind == "v")
		return err
	})
	if err != nil {
		return err
	}
	for _, v := range views {
		if err := f.mustRun("", "DROP VIEW "+v.Name); err != nil {
			return err
		}
	}
	f.aside = append(f.aside, views...)
	return nil
}

// dropViews leaves one that has left the blueprint if a view of the remote's own needs it.
func (f *alterer) dropViews() error {
	var gone []engine.Object
	for _, o := range slices.Backward(f.previous) {
		if o.Kind != kindView {
			continue
		}
		if next := findObject(f.objects, o); next.SQL == "" {
			gone = append(gone, o)
		} else if next.SQL != o.SQL || f.namesChanged || len(f.tablesToDrop) > 0 {
			oid, err := f.schema.lookUpOID("to_regclass", o.Name)
			if r := f.byOID(oid); r != nil && r.Kind == "v" {
				err = f.setAside(r, 0)
			}
			if err != nil {
				return err
			}
		}
	}
	for _, o := range gone {
		f.aside = slices.DeleteFunc(f.aside, func(v droppedView) bool { return v.Name == o.Name })
		if _, err := f.schema.attempt("DROP VIEW " + o.Name); err != nil {
			return err
		}
	}
	return nil
}

// restoreViews makes again those of the remote's own, now that the builder has made the others.
func (f *alterer) restoreViews() error {
	for _, v := range slices.Backward(f.aside) {
		o := engine.Object{Kind: kindView, Name: v.Name, SQL: v.SQL}
		missing, err := f.isMissing(o)
		if missing && findObject(f.objects, o).SQL != "" {
			continue // The builder has said why it is left out.
		}
		if missing && err == nil {
			var refusal string
			if refusal, err = f.schema.attempt(v.SQL); refusal != "" {
				return fmt.Errorf("this site's view %s would no longer work (%s); drop it, and make it anew afterwards", v.Name, refusal)
			}
		}
		for i := 0; err == nil && i < len(v.Fittings); i++ {
			err = f.runOptional(engine.Object{Kind: "trigger, grant or owner", Name: "(" + v.Fittings[i] + ")", Table: v.Name}, v.Fittings[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
