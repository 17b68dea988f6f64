package ddl

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A graph says what each object of the database needs.
type graph struct {
	parts []*part
	part  map[node]*part
	needs map[node][]node
	// extension holds each member's, and owner each owned sequence's column.
	extension, owner map[node]node
}

func (s *Schema) graph() (*graph, error) {
	g := &graph{part: map[node]*part{}, needs: map[node][]node{}, extension: map[node]node{}, owner: map[node]node{}}
	var edges []edge
	err := s.qualified(func() (err error) {
		if g.parts, err = list[*part](s, partsSQL); err == nil {
			edges, err = list[edge](s, edgesSQL)
		}
		return err
	})
	for _, p := range g.parts {
		g.part[p.node] = p
	}
	for _, e := range edges {
		if e.Kind == "e" {
			g.extension[e.From] = e.To
			continue
		}
		if p := g.part[e.From]; p != nil && p.Kind == kindSequence && e.To.Column != 0 {
			g.owner[e.From] = e.To
		}
		g.needs[e.From] = append(g.needs[e.From], e.To)
	}
	return g, err
}

// provide adds to the blueprint the parts that an object of the table on needs. If it
// needs something that the remote cannot have, provide adds nothing and returns false.
func (e *exporter) provide(on *relation, needed ...node) bool {
	s := search{exporter: e, on: on, seen: map[node]bool{}}
	if !s.all(needed) {
		return false
	}
	for _, p := range s.found {
		if !e.provided[p.node] {
			e.provided[p.node] = true
			e.addPart(p)
		}
	}
	return true
}

func (e *exporter) addPart(p *part) {
	o := engine.Object{Kind: p.Kind, Name: p.Name, SQL: p.SQL}
	if owner, ok := e.owner[p.node]; ok {
		r := e.byOID(owner.OID)
		o.Table, o.Column = r.catalogName(), r.attribute(owner.Column).Name
	}
	if p.SQL != "" {
		e.add(o)
	}
	// These are for a remote that made the type before it had them all.
	for i, label := range p.Labels {
		place := ""
		if i > 0 {
			place = " AFTER " + sqltoken.QuoteString(p.Labels[i-1])
		} else if len(p.Labels) > 1 {
			place = " BEFORE " + sqltoken.QuoteString(p.Labels[1])
		}
		e.add(engine.Object{Kind: kindLabel, Name: label, Table: p.Name, SQL: place})
	}
	if p.Kind == kindView || len(p.Labels) > 0 {
		e.plan.Portable.Lack("The %s %s", p.Kind, strings.TrimPrefix(p.Name, public+"."))
	}
}

// A search finds the parts that one object needs, each after those that it needs itself.
type search struct {
	*exporter
	on    *relation
	seen  map[node]bool
	found []*part
}

func (s *search) all(needed []node) bool {
	return !slices.ContainsFunc(needed, func(n node) bool { return !s.visit(n) })
}

func (s *search) visit(n node) bool {
	whole := node{Class: n.Class, OID: n.OID}
	if extension, ok := s.extension[whole]; ok {
		return s.visit(extension)
	}
	p := s.part[whole]
	if p == nil {
		return n.Class == classRelation && s.shares(n.OID, n.Column)
	}
	if s.seen[whole] {
		return true
	}
	s.seen[whole] = true
	if !s.all(s.needs[whole]) || p.Kind == kindFunction && !s.allNamedIn(p.Source) {
		return false
	}
	s.found = append(s.found, p)
	return true
}

// allNamedIn goes by names alone, since the server does not record what a function's
// body needs. In doubt it leaves the function out, so nothing hidden is ever named.
func (s *search) allNamedIn(source string) bool {
	named := namedIn(source)
	for _, r := range s.layout {
		if r.Kind != "v" && (named(r.Name) || r == s.on) && (!s.shares(r.OID, 0) || s.namesHidden(r, named)) {
			return false
		}
	}
	return !slices.ContainsFunc(s.parts, func(p *part) bool { return p.Bare != "" && p.SQL != "" && named(p.Bare) && !s.visit(p.node) })
}

func (e *exporter) namesHidden(r *relation, named func(string) bool) bool {
	return slices.ContainsFunc(r.Columns, func(a attribute) bool { return !e.shares(r.OID, a.Number) && named(a.Name) })
}
