package ddl

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A dependencyGraph says what each object of the database needs.
type dependencyGraph struct {
	prerequisites []*prerequisite
	byAddress     map[objectAddress]*prerequisite
	needs         map[objectAddress][]objectAddress
	// extension holds the extension that an object is a member of, and owner the column that owns a sequence.
	extension, owner map[objectAddress]objectAddress
}

func (db session) readDependencies() (*dependencyGraph, error) {
	g := &dependencyGraph{
		byAddress: map[objectAddress]*prerequisite{}, needs: map[objectAddress][]objectAddress{},
		extension: map[objectAddress]objectAddress{}, owner: map[objectAddress]objectAddress{},
	}
	var edges []dependency
	err := db.withQualifiedNames(func() (err error) {
		if g.prerequisites, err = queryRows[*prerequisite](db, prerequisitesSQL); err == nil {
			edges, err = queryRows[dependency](db, dependenciesSQL)
		}
		return err
	})
	for _, p := range g.prerequisites {
		g.byAddress[p.objectAddress] = p
	}
	for _, e := range edges {
		if e.Kind == "e" {
			g.extension[e.From] = e.To
			continue
		}
		if p := g.byAddress[e.From]; p != nil && p.Kind == kindSequence && e.To.Column != 0 {
			g.owner[e.From] = e.To
		}
		g.needs[e.From] = append(g.needs[e.From], e.To)
	}
	return g, err
}

// addPrerequisites adds to the dump all that an object of a table needs. If it
// needs something that the remote cannot have, this adds nothing and returns false.
func (e *exporter) addPrerequisites(on *relation, needed ...objectAddress) bool {
	s := dependencySearch{exporter: e, on: on, seen: map[objectAddress]bool{}}
	if !s.visitAll(needed) {
		return false
	}
	for _, p := range s.found {
		if !e.added[p.objectAddress] {
			e.added[p.objectAddress] = true
			e.addPrerequisite(p)
		}
	}
	return true
}

func (e *exporter) addPrerequisite(p *prerequisite) {
	o := engine.Object{Kind: p.Kind, Name: p.Name, SQL: p.SQL}
	if owner, ok := e.owner[p.objectAddress]; ok {
		r := e.byOID(owner.OID)
		o.Table, o.Column = r.catalogName(), r.attribute(owner.Column).Name
	}
	if p.SQL != "" {
		e.add(o)
	}
	// A remote that already has the enum may lack some of its values.
	for i, label := range p.Labels {
		place := ""
		if i > 0 {
			place = " AFTER " + sqltoken.QuoteString(p.Labels[i-1])
		} else if len(p.Labels) > 1 {
			place = " BEFORE " + sqltoken.QuoteString(p.Labels[1])
		}
		e.add(engine.Object{Kind: kindEnumValue, Name: label, Table: p.Name, SQL: place})
	}
	if p.Kind == kindView || len(p.Labels) > 0 {
		e.dump.Portable.Lack("The %s %s", p.Kind, strings.TrimPrefix(p.Name, public+"."))
	}
}

// A dependencySearch finds the prerequisites that one object needs, each after those that it needs itself.
type dependencySearch struct {
	*exporter
	on    *relation
	seen  map[objectAddress]bool
	found []*prerequisite
}

func (s *dependencySearch) visitAll(needed []objectAddress) bool {
	return !slices.ContainsFunc(needed, func(n objectAddress) bool { return !s.visit(n) })
}

func (s *dependencySearch) visit(n objectAddress) bool {
	whole := objectAddress{Class: n.Class, OID: n.OID}
	if extension, ok := s.extension[whole]; ok {
		return s.visit(extension)
	}
	p := s.byAddress[whole]
	if p == nil {
		return n.Class == classRelation && s.shares(n.OID, n.Column)
	}
	if s.seen[whole] {
		return true
	}
	s.seen[whole] = true
	if !s.visitAll(s.needs[whole]) || p.Kind == kindFunction && !s.visitNamedIn(p.Source) {
		return false
	}
	s.found = append(s.found, p)
	return true
}

// visitNamedIn visits all that a function's body may name, since the server does not record what it needs.
// In doubt it returns false, so that no function reveals the name of something outside the share.
func (s *dependencySearch) visitNamedIn(source string) bool {
	named := namedIn(source)
	for _, r := range s.relationList {
		if r.Kind != "v" && (named(r.Name) || r == s.on) && (!s.shares(r.OID, 0) || s.namesUnsharedColumn(r, named)) {
			return false
		}
	}
	return !slices.ContainsFunc(s.prerequisites, func(p *prerequisite) bool {
		return p.Bare != "" && p.SQL != "" && named(p.Bare) && !s.visit(p.objectAddress)
	})
}

func (e *exporter) namesUnsharedColumn(r *relation, named func(string) bool) bool {
	return slices.ContainsFunc(r.Columns, func(a attribute) bool { return !e.shares(r.OID, a.Number) && named(a.Name) })
}
