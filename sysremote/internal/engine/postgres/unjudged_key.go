package postgres

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// The rules judge foreign keys that are equalities between stored columns of two tables, and the server none while triggers
// are off. The others are judged here, where the table is the site's own: those with a PERIOD, with MATCH FULL,
// on generated columns, and from or to a single partition. As with a deferrable constraint, one may be broken in passing.
// If it still is at the commit, the transaction is run again, and then refuses the write that breaks it.

// An unjudgedKey is such a foreign key. Its SQL calls the referring table c, and the other p.
type unjudgedKey struct {
	OID, Name, Child, Parent    string
	Columns, Targets, Operators []string
	Period, Full                bool
	// Plain is set if the rules judge all of it but its MATCH FULL.
	Plain bool
	// FromHere and ToHere say which of its ends are the table at hand.
	FromHere, ToHere bool
}

const unjudgedKeysSQL = `WITH part(id) AS (` + partsSQL + `)
	SELECT coalesce(json_agg(listed ORDER BY name), '[]') FROM (
		SELECT k.oid::text, conname AS name, conrelid IN (TABLE part) AS fromhere, confrelid IN (TABLE part) AS tohere,
			concat(CASE WHEN c.relkind <> 'p' THEN 'ONLY ' END, conrelid::regclass) AS child,
			concat(CASE WHEN p.relkind <> 'p' THEN 'ONLY ' END, confrelid::regclass) AS parent,
			columns, targets, operators, period, confmatchtype = 'f' AND cardinality(conkey) > 1 AS full,
			NOT (period OR generated OR c.relispartition OR p.relispartition) AS plain
		FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid JOIN pg_class p ON p.oid = confrelid, LATERAL (
			SELECT array_agg(a.attname ORDER BY n), array_agg(b.attname ORDER BY n),
				bool_or(a.attgenerated <> '' OR b.attgenerated <> ''),
				array_agg(format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) ORDER BY n),
				coalesce((to_jsonb(k)->'conperiod')::bool, false)
			FROM unnest(conkey, confkey, conpfeqop) WITH ORDINALITY pair(own, target, operator, n) JOIN pg_operator o ON o.oid = operator
			JOIN pg_attribute a ON (a.attrelid, a.attnum) = (conrelid, own)
			JOIN pg_attribute b ON (b.attrelid, b.attnum) = (confrelid, target)
		) pairs(columns, targets, generated, operators, period)
		WHERE contype = 'f' AND conparentid = 0 AND (conrelid IN (TABLE part) OR confrelid IN (TABLE part))
			AND coalesce((to_jsonb(k)->'conenforced')::bool, true)) listed
	WHERE NOT plain OR listed.full AND fromhere`

func (in inspector) unjudgedKeys(table uint32) (keys []unjudgedKey, err error) {
	encoded, err := in.on.value(unjudgedKeysSQL, oidText(table))
	if err != nil {
		return nil, err
	}
	return keys, json.Unmarshal([]byte(encoded), &keys)
}

func prefixed(prefix string, names []string) []string {
	return mapped(names, func(name string) string { return prefix + quote(name) })
}

// refers is true if c refers to p. A period's operator is that of overlapping.
func (k unjudgedKey) refers() string {
	return comparison(k.Operators).equal(prefixed("p.", k.Targets), prefixed("c.", k.Columns))
}

// brokenSQL returns a query that names, by their values, the referring rows that meet a condition and break the key.
func (k unjudgedKey) brokenSQL(among string) string {
	columns, last := prefixed("c.", k.Columns), len(k.Columns)-1
	parents := " FROM " + k.Parent + " p WHERE " + k.refers()
	kept := "EXISTS (SELECT" + parents + ")"
	if k.Plain {
		kept = "true"
	} else if k.Period {
		kept = fmt.Sprintf("coalesce(%s <@ (SELECT range_agg(p.%s)%s), false)", columns[last], quote(k.Targets[last]), parents)
	}
	return fmt.Sprintf("SELECT DISTINCT %s FROM %s c WHERE %s AND CASE num_nulls(%s) WHEN 0 THEN NOT %s WHEN %d THEN false ELSE %t END",
		k.nameSQL(), k.Child, among, commas(columns), kept, len(columns), k.Full)
}

func (k unjudgedKey) nameSQL() string { return rowText(commas(prefixed("c.", k.Columns))) }

// A brokenKey holds the values for which the transaction has broken a key, if only in passing.
type brokenKey struct {
	unjudgedKey
	names map[string]bool
}

// referringPlaces returns, for each unjudged key, the places of the rows that refer to the one with an identity.
func referringPlaces(r *rows, s *tableInfo, identity change.Row) (map[string]string, error) {
	places := map[string]string{}
	for _, k := range s.unjudged {
		if !k.ToHere || k.Plain || identity == nil {
			continue
		}
		d := params{layout: s.layout}
		one, err := whereOne(r, s, &d, identity)
		if err != nil {
			return nil, err
		}
		found, err := d.run(r.db.main, "SELECT ARRAY(SELECT c.ctid FROM "+k.Child+" c JOIN "+k.Parent+" p ON "+k.refers()+
			" WHERE (p.tableoid, p.ctid) = (SELECT t.tableoid, t.ctid FROM "+s.only+" t"+one+"))")
		if err != nil {
			return nil, err
		}
		places[k.OID] = string(found[0][0])
	}
	return places, nil
}

// judgeKeys comes after a write. referring are the places from before it, and part and place those of the row, unless it is gone.
func judgeKeys(r *rows, s *tableInfo, referring map[string]string, set change.Row, part, place string) error {
	for _, k := range s.unjudged {
		if places := referring[k.OID]; places != "" && places != "{}" {
			if err := r.db.tx.noteBroken(k, "c.ctid = ANY ($1::tid[])", places); err != nil {
				return err
			}
		}
		isSet := func(i int) bool { return set == nil || set[i].Present() }
		if k.FromHere && place != "" && (s.Partitioned || slices.ContainsFunc(s.dependencies(k.Columns), isSet)) {
			if err := r.db.tx.noteBroken(k, "c.tableoid = $1 AND c.ctid = $2", part, place); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *transactions) noteBroken(k unjudgedKey, among string, args ...string) error {
	found, err := t.db.main.query(k.brokenSQL(among), args...)
	for _, row := range found {
		broken, known := t.broken[k.OID], t.hints.clashes[k.OID]
		if known.refuses(row[0]) || len(broken.names) >= maxClashes {
			return &engine.ConstraintError{Reason: fmt.Sprintf("the foreign key %s of %s would be broken for (%s) = %s",
				k.Name, strings.TrimPrefix(k.Child, "ONLY "), commas(k.Columns), row[0])}
		}
		broken.unjudgedKey = k
		addTo(&broken.names, row[0])
		t.broken[k.OID] = broken
	}
	return err
}

// checkBroken asks for a retry if a key that was broken in passing still is.
func (t *transactions) checkBroken() error {
	var still string
	for _, oid := range slices.Sorted(maps.Keys(t.broken)) {
		k := t.broken[oid]
		found, err := t.db.main.queryArrays(k.brokenSQL(k.nameSQL()+" = ANY ($1::text[])"), slices.Collect(maps.Keys(k.names)))
		if err != nil {
			return err
		} else if len(found) == 0 {
			continue
		}
		known := t.hints.clashes[oid]
		for _, row := range found {
			addTo(&known.pairs, row[0])
		}
		known.rounds++
		put(&t.hints.clashes, oid, known)
		still = k.Name
	}
	if clear(t.broken); still != "" {
		return t.db.server.retry("the foreign key " + still + " is broken")
	}
	return nil
}
