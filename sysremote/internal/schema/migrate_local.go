package schema

import (
	"encoding/json"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/words"
)

// Where each site runs a migration by itself, the ids of tables and columns are still given out from above.
// What a remote's migration adds is its own until a definition names it, and then takes that definition's id.
// Whichever site migrates first, the other postpones its later changes until it has migrated too.

// A migrationReport tells the consolidated site what a remote's migration did to inherited tables.
type migrationReport struct {
	Tables []tableReport `json:"tables"`
}

type tableReport struct {
	ID      change.TableID    `json:"id"`
	Dropped bool              `json:"dropped,omitempty"`
	Added   []string          `json:"added,omitempty"`
	Removed []change.ColumnID `json:"removed,omitempty"`
}

// reportMigration has the consolidated site postpone what this site writes from now on.
func (s *syncer) reportMigration() error {
	var report migrationReport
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
			report.Tables = append(report.Tables, t)
		}
	}
	if !s.local || report.Tables == nil {
		return nil
	}
	encoded, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return peers.Instruct(s.tx, s.next.Parent().Name, change.Define, encoded)
}

// CheckMigrationReport postpones a remote's changes until this site has migrated as the remote has.
func CheckMigrationReport(c *catalog.Catalog, remote string, in backlog.Instruction) error {
	var report migrationReport
	if json.Unmarshal([]byte(in.Blob), &report) != nil {
		return message.ErrDamaged
	}
	// Sites need not take the same steps, so any migration here that the remote had not seen will do.
	if c.Migrated > 0 && in.Seen[catalog.MainChannel] <= c.Migrated {
		return nil
	}
	for _, r := range report.Tables {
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
		if highest, _, err := s.tx.DB.Schema().Sequence(t); err != nil {
			return err
		} else if highest > before {
			names = append(names, t.Name)
		}
	}
	if names != nil {
		s.drift.notes = append(s.drift.notes, fmt.Sprintf("The migration has added rows to %s, under ids that no other site gives them. "+
			"Once a remote and its consolidated site have both migrated, run at the latter: dbremote verify REMOTE --repair", words.List(names)))
	}
	return nil
}
