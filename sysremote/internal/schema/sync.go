package schema

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
)

// SyncOptions tune [Sync].
type SyncOptions struct {
	// Unsent is set if what became of the rows is not to be sent, since every site makes the change by itself.
	Unsent bool
	// SharesEdited is set if statements have edited the next catalog, so that remotes may need other rows.
	SharesEdited bool
	// Restate is [Revision.Restate].
	Restate map[string][]change.TableID
}

// Sync makes the catalog follow the schema, and logs what became of the rows meanwhile. Peers are
// sent the new schema first, then the rows that are known to differ, and last whole tables.
func Sync(tx *site.Tx, drift *Drift, o SyncOptions) error {
	migration := tx.Catalog().Migration
	s := &syncer{
		tx: tx, drift: drift, former: tx.Plan, next: drift.Next, migration: migration,
		local: migration != nil && migration.Local, unsent: o.Unsent, schemaOnly: !o.SharesEdited, restate: o.Restate,
		found: newFindings(tx),
	}
	for _, step := range []func() error{
		s.endMigration, s.classify, s.recordUnlogged, s.warnOfMigrationIDs, s.keepBaselines,
		s.revise, s.holdUndone, s.reportMigration, s.logDifferences, s.logFound, s.restateTables, s.dropCopies,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	s.warn()
	return nil
}

// A syncer holds what the steps of one [Sync] share.
type syncer struct {
	tx     *site.Tx
	drift  *Drift
	former *route.Plan
	next   *catalog.Catalog
	// migration is the one that has made the change, or nil. local is set if each site runs that by itself.
	migration          *catalog.Migration
	local              bool
	unsent, schemaOnly bool
	restate            map[string][]change.TableID
	// copied lists the tables whose copies show how their rows have changed, and unsure those of which nothing does.
	copied, unsure []change.TableID
	// found holds the changes that a digest has revealed in the other tables.
	found *findings
	// columns are those that remotes gain. withheld lists the tables with changes that were logged without them.
	columns  *newColumns
	withheld []change.TableID
	// followersMoved is set if rows under FOLLOWS may have moved between shares unseen.
	followersMoved bool
}

func (s *syncer) endMigration() error {
	if s.next.Migration = nil; !s.local {
		return nil
	}
	end, err := s.tx.Store.Log.End()
	s.next.Migrated = end.Offset
	return err
}

// classify decides for each changed table how its rows are to be brought in step.
func (s *syncer) classify() error {
	stays, copied := catalog.TablesToCapture(s.next), s.migration != nil && s.migration.Copied
	for _, d := range s.drift.Tables {
		t := s.next.TableByID(d.Table.ID)
		if !stays[t.ID] {
			continue
		}
		if err := findFillings(s.tx.DB.Rows(t), d.Table, t); err != nil {
			return err
		}
		hasCopy := !s.unsent && copied && s.schemaOnly && SameIdentity(d.Table, t)
		sure, err := s.compareWithDigest(d, t, s.unsent || hasCopy)
		switch {
		case err != nil:
			return err
		case hasCopy:
			s.copied = append(s.copied, t.ID)
		case !sure && !s.unsent:
			s.unsure = append(s.unsure, t.ID)
			s.tx.Logger.Infof("Table %s is compared anew with each peer: %s.", t.Name, cmp.Or(d.Doubt, "it has writes that no trigger saw"))
		}
	}
	return nil
}

// compareWithDigest finds the writes to a changed table that capture has missed, and reports whether they are all known.
// With skip, it only sees to it that the digest is made anew.
func (s *syncer) compareWithDigest(d engine.Drift, now *catalog.Table, skip bool) (sure bool, err error) {
	if sure, done := s.drift.compared[now.ID]; done {
		return sure, nil
	}
	auditor := auditorOf(s.tx.DB)
	switch onlyRenamed := d.Doubt == "" && len(now.Beyond(d.Table))+len(d.Table.Beyond(now)) == 0; {
	case auditor == nil || onlyRenamed && !skip:
		return d.Doubt == "", nil
	case skip || d.Withhold || !s.schemaOnly || !KeepsRows(d.Table, now) || now.Inherited && !SameIdentity(d.Table, now):
		return d.Doubt == "", auditor.Forget(now.ID)
	}
	if tracked, err := auditor.Tracks(now.ID); !tracked {
		return d.Doubt == "", err
	}
	if !now.Inherited {
		return auditor.Compare(now.ID, now, s.found.add)
	}
	return s.found.compareInherited(auditor, now)
}

// SameIdentity reports whether each row of a changed table can still be recognized, by its key or by its whole value.
func SameIdentity(was, now *catalog.Table) bool {
	added, removed := now.Beyond(was), was.Beyond(now)
	if len(now.Key) == 0 && len(added)+len(removed) > 0 || !catalog.SameKey(was, now) {
		return false
	}
	// A filter on a column that was replaced by one of its name means something else.
	return !slices.ContainsFunc(added, func(c catalog.Column) bool {
		return slices.ContainsFunc(removed, func(gone catalog.Column) bool { return catalog.SameName(gone.Name, c.Name) })
	})
}

// KeepsRows reports whether the rows that a remote has of a changed table are still the table's, but for its new columns.
func KeepsRows(was, now *catalog.Table) bool {
	return SameIdentity(was, now) || len(was.Key)+len(now.Key)+len(was.Beyond(now)) == 0
}

func (s *syncer) revise() (err error) {
	r := Revision{Next: s.next, Restate: s.restate, SchemaOnly: s.schemaOnly, Local: s.local}
	for _, d := range s.drift.Tables {
		if s.unsent || slices.Contains(s.copied, d.Table.ID) {
			r.Migrated = append(r.Migrated, d.Table.ID)
		}
		intact := d.Readable() && d.Doubt == "" && !s.drift.withholds() && !s.unsent
		r.RebuildMembership = r.RebuildMembership || !intact
	}
	s.columns, err = revise(s.tx, r)
	return err
}

// restateTables has whole tables restated to remotes, and sent up to the consolidated site.
func (s *syncer) restateTables() error {
	r := Restating{Tables: slices.Concat(s.unsure, s.found.unrouted), IfWider: s.withheld}
	for _, t := range catalog.CapturedTables(s.next) {
		// A remote's own migration cannot give it what the application wrote to a new table meanwhile.
		if was := s.former.Describe(t.ID); s.local && !s.unsent && (was == nil || !was.Captured) {
			r.Tables = append(r.Tables, t.ID)
		}
	}
	for _, d := range s.drift.Tables {
		t := s.tx.Plan.Table(d.Table.ID)
		if s.unsent || slices.Contains(s.copied, t.ID) {
			continue
		}
		if !KeepsRows(d.Table, t.Table) {
			r.Tables = append(r.Tables, t.ID)
		} else if slices.Contains(s.found.tables, t.ID) && s.columns.hasUnkeyed(t.ID) {
			// Some rows have been sent with their new values, and an update meant for them could meet an equal row.
			r.IfWider = append(r.IfWider, t.ID)
		}
		// Its followers could not be restated while the table could not be read.
		s.followersMoved = s.followersMoved || t.InFollows() && (s.tx.Captured.Any && !d.Readable() || slices.Contains(s.unsure, t.ID))
	}
	r.Followers = s.followersMoved
	if err := s.columns.send(s.tx, r); err != nil {
		return err
	}
	return sendUp(s.tx, s.unsure, 0)
}

// dropCopies removes the copies of tables that nothing will be compared with any more.
func (s *syncer) dropCopies() error {
	if err := DropBaselines(s.tx, s.former.Catalog()); err != nil || s.migration == nil {
		return err
	}
	for _, t := range catalog.CapturedTables(s.former.Catalog()) {
		if err := s.tx.Store.TableCopies.Drop(int64(t.ID)); err != nil {
			return err
		}
	}
	return nil
}
