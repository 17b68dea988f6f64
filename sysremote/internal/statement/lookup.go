package statement

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

func (s *script) table(q qualifiedName) (*catalog.Table, error) {
	n := q.name()
	for _, spelling := range []string{q.withOwner(), n.text} {
		if t := s.catalog.Table(spelling); t != nil {
			return t, nil
		}
	}
	return nil, failf(n.offset, "there is no table %s", n).
		suggesting(n.text, mapSlice(s.catalog.Tables, func(t *catalog.Table) string { return t.Name }))
}

func (s *script) replicableTable(q qualifiedName) (*catalog.Table, error) {
	t, err := s.table(q)
	if err == nil && t.Unfit != "" {
		return nil, failf(q.name().offset, "table %s cannot be replicated: %s", show(t.Name), t.Unfit)
	}
	return t, err
}

// localTable returns a table that was not inherited from the consolidated site.
func (s *script) localTable(q qualifiedName) (*catalog.Table, error) {
	t, err := s.table(q)
	if err == nil && t.Inherited {
		return nil, failf(q.name().offset,
			"table %s and its settings come from the consolidated site: run this statement there", show(t.Name))
	}
	return t, err
}

func (s *script) localReplicableTable(q qualifiedName) (*catalog.Table, error) {
	if _, err := s.localTable(q); err != nil {
		return nil, err
	}
	return s.replicableTable(q)
}

// columnPositions returns the positions in t of the named columns.
func columnPositions(t *catalog.Table, names []name) ([]int, error) {
	var positions []int
	for _, n := range names {
		i := t.Column(n.text)
		if i < 0 {
			return nil, noColumn(t, n)
		}
		if slices.Contains(positions, i) {
			return nil, failf(n.offset, "column %s is named twice: name it once", n)
		}
		positions = append(positions, i)
	}
	return positions, nil
}

func noColumn(t *catalog.Table, n name) error {
	return failf(n.offset, "table %s has no stored column %s", show(t.Name), n).suggesting(n.text, columnNames(t))
}

func columnNames(t *catalog.Table) []string {
	return mapSlice(t.Columns, func(c catalog.Column) string { return c.Name })
}

func columnIDs(t *catalog.Table, positions []int) []change.ColumnID {
	return mapSlice(positions, func(i int) change.ColumnID { return t.Columns[i].ID })
}

func (s *script) publication(q qualifiedName) (*catalog.Publication, error) {
	n := q.name()
	if p := s.catalog.Publication(n.text); p != nil {
		return p, nil
	}
	return nil, failf(n.offset, "there is no publication %s", n).
		suggesting(n.text, mapSlice(s.catalog.Publications, func(p *catalog.Publication) string { return p.Name }))
}

// remoteName returns the name as the catalog holds it, if a remote of this site may have it.
func (s *script) remoteName(n name) (string, error) {
	site, err := catalog.SiteName(n.text)
	switch p := s.peers[site]; {
	case err != nil:
		return "", failf(n.offset, "%.200s", err)
	case catalog.SameName(site, s.catalog.Site):
		return "", failf(n.offset, "%s is this site, so it cannot be one of its remotes", site)
	case p != nil && p.Consolidated:
		return "", failf(n.offset, "%s is this site's consolidated site, so it cannot be one of its remotes", site)
	}
	return site, nil
}

// remotes returns the named remotes, which must have been granted.
func (s *script) remotes(names []name) ([]*catalog.Peer, error) {
	if err := checkDistinct(names); err != nil {
		return nil, err
	}
	var remotes []*catalog.Peer
	for _, n := range names {
		site, err := s.remoteName(n)
		if err != nil {
			return nil, err
		}
		if s.peers[site] == nil {
			return nil, failf(n.offset, "there is no remote %s (GRANT REMOTE adds one)", n).
				suggesting(site, mapSlice(remotesOf(s.catalog), func(p *catalog.Peer) string { return p.Name }))
		}
		remotes = append(remotes, s.peers[site])
	}
	return remotes, nil
}

func remotesOf(c *catalog.Catalog) []*catalog.Peer {
	return slices.DeleteFunc(slices.Clone(c.Peers), func(p *catalog.Peer) bool { return p.Consolidated })
}

func checkDistinct(remotes []name) error {
	seen := map[string]bool{}
	for _, n := range remotes {
		if seen[catalog.Fold(n.text)] {
			return failf(n.offset, "remote %s is named twice: name it once", n)
		}
		seen[catalog.Fold(n.text)] = true
	}
	return nil
}
