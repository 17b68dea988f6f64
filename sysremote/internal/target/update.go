package target

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/store"
)

// An Updater brings a remote's tables and catalog into line with the definitions of its targets.
type Updater struct {
	DB    engine.DB
	Store *store.Store
	// Former is the catalog until now, or nil at extraction. Next is the one that is edited.
	Former, Next *catalog.Catalog
	Ahead        Lookahead
	// Renamed is called after a table in Next, or one of its columns, has been renamed.
	Renamed func(before, after *catalog.Table)
	// Notes collects what a person should know, a sentence each.
	Notes []string
}

// Release renames the tables that targets have filled, where plain copies are about to need their names.
// A table that can become the copy stays.
func (u *Updater) Release(copies []*catalog.Table) error {
	if len(u.Former.LocalTargets)+len(u.Former.Idle) == 0 {
		return nil
	}
	for _, t := range copies {
		here := u.Former.Table(t.Name)
		if here == nil || here.Inherited || here.Unfit == catalog.Gone || u.Former.FilledBy(here) == nil {
			continue
		}
		local := u.Former.FilledBy(here)
		noOwnRows, err := u.Store.Targets.Map(local.Source.ID, ownRowsLedger).Empty()
		if err != nil {
			return err
		}
		if local.Source.ID == t.ID && noOwnRows && u.canBecomeCopy(here, t) {
			continue
		}
		r := newRemapping(u.DB.Targets(), &local.TargetDefinition)
		if err := r.db.Attempt(func() error { return r.moveAside(t.Name) }); err != nil {
			return err
		}
		u.record(r)
	}
	return nil
}

func (u *Updater) canBecomeCopy(here, source *catalog.Table) bool {
	if earlier := u.Former.TableByID(source.ID); earlier != nil && earlier != here && earlier.Unfit != catalog.Gone {
		return false // The copy from before the target is still there, and is used again.
	}
	sameKey := slices.EqualFunc(keyNames(here), keyNames(source), catalog.SameName)
	isCCD := here.Column(ccdColumns[ccdCommit]) >= 0
	return sameKey && !isCCD && unfilledColumn(here, collect(source.Columns, func(c catalog.Column) string { return c.Name })) == ""
}

// Recall takes over the targets of the site that a new extraction replaces, so that they keep their names.
func (u *Updater) Recall(former []*catalog.LocalTarget) error {
	u.Next.Idle = slices.DeleteFunc(slices.Clone(former), func(t *catalog.LocalTarget) bool { return t.Mapping == nil || t.Mapping.Copy })
	return u.Store.Targets.SetColumns(mappingRows(u.Next.Idle))
}

// Update creates, alters and checks each target. The error for one that cannot work is a [*Problem].
// dropped lists the tables that the consolidated site has dropped.
func (u *Updater) Update(defs []*catalog.TargetDefinition, dropped []change.TableID) error {
	stored, err := u.Store.Targets.Columns()
	if err != nil {
		return err
	}
	before := u.Next.Targeting
	u.Next.LocalTargets, u.Next.Idle = nil, nil
	for _, def := range defs {
		local, err := u.updateOne(def, &before, stored)
		if err != nil {
			return err
		}
		u.Next.LocalTargets = append(u.Next.LocalTargets, local)
	}
	for _, local := range slices.Concat(before.LocalTargets, before.Idle) {
		if u.Next.LocalTarget(local.Source.ID) != nil {
			continue
		}
		canResume := u.canResume(local)
		if canResume {
			u.Next.Idle = append(u.Next.Idle, local)
		}
		if !canResume || slices.Contains(dropped, local.Source.ID) {
			if err := u.Store.Targets.DropMaps(local.Source.ID); err != nil {
				return err
			}
		}
	}
	return u.Store.Targets.SetColumns(mappingRows(slices.Concat(u.Next.LocalTargets, u.Next.Idle)))
}

// canResume reports whether a target that is no longer defined could go on later from where it is.
// It cannot once its source is copied here, or its table has another use.
func (u *Updater) canResume(local *catalog.LocalTarget) bool {
	if local.Mapping == nil || isCopy(u.Next.TableByID(local.Source.ID)) {
		return false
	}
	return !isCopy(u.Next.Table(local.Mapping.Name)) && u.Next.LocalTargetAt(local.Mapping.Name) == nil
}

// isCopy reports whether a table, which may be nil, is a plain copy of the consolidated site's.
func isCopy(t *catalog.Table) bool { return t != nil && t.Inherited }

func (u *Updater) updateOne(def *catalog.TargetDefinition, before *catalog.Targeting, stored []store.TargetColumn) (*catalog.LocalTarget, error) {
	local, r := &catalog.LocalTarget{TargetDefinition: *def}, newRemapping(u.DB.Targets(), def)
	if known := before.LastLocalTarget(def.Source.ID); known != nil {
		local.Mapping, local.Tables, r.oldDef = known.Mapping, known.Tables, &known.TargetDefinition
		resumes := known.Problem != "" || before.LocalTarget(def.Source.ID) == nil
		if !resumes && sameDefinition(known.TargetDefinition, *def) {
			return local, nil
		}
		r.redeclared = resumes || !sameClauses(&known.TargetDefinition, def)
	}
	if local.Mapping == nil && u.Former != nil {
		if t := u.Former.TableByID(def.Source.ID); isCopy(t) {
			local.Mapping, r.redeclared = mappingOfCopy(t), true
		}
	}
	r.old = local.Mapping
	if err := r.db.Attempt(func() error { return u.remap(r, stored) }); err != nil {
		local.Problem, err = u.Ahead.tolerate(err, def)
		return local, err
	}
	local.Mapping = r.next
	local.Tables = slices.DeleteFunc(slices.Clone(local.Tables), func(name string) bool {
		return catalog.SameName(name, r.next.Name) || r.renamedTable(name)
	})
	if r.next.Kind != catalog.TargetProcedure {
		local.Tables = append(local.Tables, r.next.Name)
	}
	u.record(r)
	return local, nil
}

// remap takes one target to its next mapping. The caller rolls it back if it fails.
func (u *Updater) remap(r *remapping, stored []store.TargetColumn) error {
	if err := r.dropOutdatedMapping(); err != nil {
		return err
	}
	r.deriveMapping()
	if err := r.checkRenamesAreMapped(stored); err != nil {
		return err
	}
	if r.next.Kind != catalog.TargetProcedure {
		if err := r.createOrAlter(u.Next); err != nil {
			return refusalToProblem(r.title, "remove what is in the way", err)
		}
	}
	b, err := bind(r.db, r.def, r.next)
	if err != nil {
		return err
	}
	warnings, err := b.warnings()
	if err != nil {
		return err
	}
	r.notes = append(r.notes, warnings...)
	return u.prepareLedgers(r)
}

// prepareLedgers keeps what the target has had if it goes on from there. Otherwise its next sweep is a first load.
func (u *Updater) prepareLedgers(r *remapping) error {
	source := r.def.Source
	wasCopy := r.old != nil && r.old.Copy
	if goesOn := r.old != nil && !wasCopy && (r.old.Complete || !r.next.Complete); goesOn {
		// Rows without a key are filed under all their values, so a change of columns moves them.
		keylessCCD := r.next.Kind == catalog.TargetCCD && len(r.next.Key) == 0
		sameID := func(a, b catalog.Column) bool { return a.ID == b.ID }
		if keylessCCD && (r.redeclared || !slices.EqualFunc(r.oldDef.Source.Columns, source.Columns, sameID)) {
			return openLedger(u.Store, r.def).rekey()
		}
		return nil
	}
	if err := u.Store.Targets.DropMaps(source.ID); err != nil || !wasCopy {
		return err
	}
	// A first load would keep the copy's rows as the table's own. A later sweep removes those that the source lacks.
	return setLastFilter(u.Store, source.ID, "copy")
}

// record puts a remapping's renames into the catalog, so that this site's own remotes hear of them as renames.
func (u *Updater) record(r *remapping) {
	u.Notes = append(u.Notes, r.notes...)
	for _, done := range r.renamed {
		t := u.Next.Table(done.table)
		if t == nil {
			continue
		}
		before := *t
		t.Columns = slices.Clone(t.Columns)
		if done.from == "" {
			t.Name = done.to
		} else if i := t.Column(done.from); i >= 0 {
			t.Columns[i].Name = done.to
		}
		u.Renamed(&before, t)
	}
}
