package sysremote

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/catalog/provenance"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/statement"
)

// A survey compares the schema with the catalog. Every run makes one.
type survey struct {
	changed bool
	drifts  []engine.Drift
	// next is the catalog that follows the schema, if that has changed. notes say what a person should know of it.
	next  *catalog.Catalog
	notes []string
	// migrated is set if inherited tables may have changed, since the consolidated site changes its own alike.
	migrated bool
	// obstacle is set if the schema has changed in a way that cannot be replicated.
	obstacle *obstacle
}

// A surveyor compares the schema with the catalog, and judges what has changed.
type surveyor struct{ *Site }

func (s *Site) surveyor() surveyor { return surveyor{s} }

func (s surveyor) survey() (survey, error) { return s.compare(false, false) }

// surveyAs is the survey that must come before captured changes are logged.
func (s surveyor) surveyAs(migrated bool) (survey, error) { return s.compare(migrated, true) }

func (s surveyor) compare(migrated, logging bool) (found survey, err error) {
	c := s.catalog()
	fingerprint, err := s.db.Schema().Fingerprint()
	if err != nil {
		return found, err
	}
	if fingerprint == s.stamp.Fingerprint && c.Migration == nil {
		if due, err := s.screeningDue(logging); err != nil || !due {
			return found, err
		}
	}
	found = survey{changed: true, next: c.Clone(), migrated: migrated || c.Migration != nil && c.Migration.Local}
	if found.drifts, err = s.db.Capture().Check(); err != nil {
		return found, err
	}
	described, err := s.db.Schema().Describe()
	if err != nil {
		return found, err
	}
	recognizeRebuilds(c, found.drifts)
	if c.Migration != nil && c.Migration.Copied {
		if err := s.recognizeRenames(found.drifts, described); err != nil {
			return found, err
		}
	}
	found.follow(described)
	adopt(found.next, described)
	recalled, err := s.screen(found.next)
	if err != nil {
		return found, err
	}
	for _, id := range recalled {
		found.withhold(c.TableByID(id))
	}
	s.judge(&found)
	return found, nil
}

// recognizeRebuilds takes a table that has the name of a dropped one for that one, made anew, unless it has rows that
// the dropped one's remotes are not to have. A run between the steps of a rebuild has seen it under its passing name.
func recognizeRebuilds(c *catalog.Catalog, drifts []engine.Drift) {
	for i := range drifts {
		dropped := &drifts[i]
		if dropped.Now != nil {
			// The engine has gone by the name, if the table that it found is another by its identity.
			other := provenance.Identified(c, dropped.Now.ObjectID)
			if other != nil && other.ID != dropped.Table.ID && !provenance.MayReplace(c, other, dropped.Now, dropped.Table) {
				dropped.Now = nil
			}
			continue
		}
		at := slices.IndexFunc(drifts, func(d engine.Drift) bool { return d.Now != nil && catalog.SameName(d.Now.Name, dropped.Table.Name) })
		if at < 0 || !provenance.MayReplace(c, drifts[at].Table, drifts[at].Now, dropped.Table) {
			continue
		}
		dropped.Now, dropped.Doubt, drifts[at].Now = drifts[at].Now, "it was made anew", nil
		for i := range dropped.Now.Columns {
			dropped.Now.Columns[i].ID = 0
		}
		engine.Trace(dropped.Table, dropped.Now, nil)
	}
}

// follow has the catalog follow its tables through renames: the captured ones by their drifts, the others by their identities.
func (f *survey) follow(described []*catalog.Table) {
	c, moves := f.next, slices.Concat(f.drifts, f.uncapturedRenames(described))
	for _, d := range moves {
		if d.Now == nil {
			c.TableByID(d.Table.ID).Drop()
			continue
		}
		// A table that had the name, and has not moved on to another, is gone.
		other := c.Table(d.Now.Name)
		if other != nil && !other.Captured && !slices.ContainsFunc(moves, func(m engine.Drift) bool { return m.Table.ID == other.ID }) {
			other.Drop()
		}
	}
	for _, d := range moves {
		if d.Now != nil {
			t := c.TableByID(d.Table.ID)
			c.Reshape(t, d.Now)
			statement.Rename(c, d.Table, t)
			c.NoteRename(t, d.Table.Name)
		}
	}
}

// uncapturedRenames returns a drift for each table without capture that has another name now. Its columns go by their names.
func (f *survey) uncapturedRenames(described []*catalog.Table) (renames []engine.Drift) {
	for _, t := range described {
		known := provenance.Identified(f.next, t.ObjectID)
		rebuilt := slices.ContainsFunc(f.drifts, func(d engine.Drift) bool { return d.Now != nil && d.Now.Name == t.Name })
		if known == nil || known.Captured || known.Name == t.Name || rebuilt {
			continue
		}
		was, now := *known, *t
		now.Columns = slices.Clone(t.Columns)
		engine.Trace(&was, &now, nil)
		renames = append(renames, engine.Drift{Table: &was, Now: &now})
	}
	return renames
}

// unreadable lists the tables that cannot be read as the catalog has them.
func (f *survey) unreadable() (ids []change.TableID) {
	for _, d := range f.drifts {
		if !d.Same() {
			ids = append(ids, d.Table.ID)
		}
	}
	return ids
}

// describe brings a catalog's tables up to date, going by their names.
func (s surveyor) describe(c *catalog.Catalog) error {
	described, err := s.db.Schema().Describe()
	if err == nil {
		adopt(c, described)
		provenance.LinkParts(c, c)
	}
	return err
}

func adopt(c *catalog.Catalog, described []*catalog.Table) {
	present := map[*catalog.Table]bool{}
	for _, t := range described {
		present[c.Adopt(t)] = true
	}
	for _, t := range c.Tables {
		if !present[t] {
			t.Drop()
		}
	}
}
