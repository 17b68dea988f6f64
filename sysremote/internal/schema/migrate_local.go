package schema

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/words"
)

// Where each site runs a migration by itself, the ids of tables and columns are still given out from above.
// What a remote's migration adds is its own until a definition names it, and then takes that definition's id.
// Whichever site migrates first, the other postpones its later changes until it has migrated too.

type tableReport struct {
	ID      change.TableID    `json:"id"`
	Dropped bool              `json:"dropped,omitempty"`
	Added   []string          `json:"added,omitempty"`
	Removed []change.ColumnID `json:"removed,omitempty"`
}

// reportMigration has the consolidated site postpone what this site writes from now on.
func (s *syncer) reportMigration() error {
	var r report
	for _, d := range s.drift.Tables {
		now := s.next.TableByID(d.Table.ID)
		t := tableReport{ID: now.ID, Dropped: d.Now == nil}
		for _, c := range now.Beyond(d.Table) {
			t.Added = append(t.Added, c.Name)
		}
		for _, c := range d.Table.Beyond(now) {
			// A column that is there again under its name has only lost its id.
			if s.next.Inherits(c.ID) && now.Column(c.Name) < 0 {
				t.Removed = append(t.Removed, c.ID)
			}
		}
		if now.Inherited && (t.Dropped || t.Added != nil || t.Removed != nil) {
			r.Tables = append(r.Tables, t)
		}
	}
	if !s.local {
		return nil
	}
	return r.send(s.tx)
}

// checkMigration postpones a remote's changes until this site has migrated as the remote has.
func checkMigration(c *catalog.Catalog, remote string, tables []tableReport, in backlog.Instruction) error {
	// Sites need not take the same steps, so any migration here that the remote had not seen will do.
	if c.Migrated > 0 && in.Seen[catalog.MainChannel] <= c.Migrated {
		return nil
	}
	for _, r := range tables {
		t := c.TableByID(r.ID)
		if t == nil || t.Unfit == catalog.Gone {
			continue
		}
		if r.Dropped {
			return AwaitMigration(remote, "drops the table "+t.Name)
		}
		if at := slices.IndexFunc(r.Added, func(name string) bool { return t.Column(name) < 0 }); at >= 0 {
			return AwaitMigration(remote, fmt.Sprintf("adds the column %.100q to %s", r.Added[at], t.Name))
		}
		if at := slices.IndexFunc(t.Columns, func(c catalog.Column) bool { return slices.Contains(r.Removed, c.ID) }); at >= 0 {
			return AwaitMigration(remote, fmt.Sprintf("drops the column %s of %s", t.Columns[at].Name, t.Name))
		}
	}
	return nil
}

// AwaitMigration returns the error that postpones a peer's changes. which ends "the migration that".
func AwaitMigration(peer, which string) error {
	return &peers.PostponedError{Reason: fmt.Sprintf(
		"%s has a schema that this site does not have yet: run the migration that %s, with dbremote migrate --local", peer, which)}
}

// lastID returns the id that the next of a table with an AutoKey will follow.
func lastID(tx *site.Tx, t *catalog.Table) (int64, error) {
	at, err := tx.DB.Counters().Read([]catalog.TableCounter{t.KeyCounter()})
	if err != nil {
		return 0, err
	}
	return at[0].Last, nil
}

// warnOfMigrationIDs warns of rows that a local migration has added under global keys, which differ from site to site.
func (s *syncer) warnOfMigrationIDs() error {
	if s.migration == nil || !s.unsent {
		return nil
	}
	var names []string
	for _, t := range s.next.Tables {
		before, counted := s.migration.Highest[t.ID]
		if !counted || !t.GlobalKeys {
			continue
		}
		if highest, err := lastID(s.tx, t); err != nil {
			return err
		} else if highest > before {
			names = append(names, t.Name)
		}
	}
	if names != nil {
		s.drift.notes = append(s.drift.notes, fmt.Sprintf("The migration has added rows to %s, under ids that no other site gives them. "+
			"Once a remote and its consolidated site have both migrated, have the latter verify the remote with --repair.", words.List(names)))
	}
	return nil
}
