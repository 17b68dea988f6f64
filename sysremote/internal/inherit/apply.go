// Package inherit makes a remote agree with a definition from its consolidated site: it alters the
// database, updates the catalog, and sends up what the remote had in tables that have joined its share.
package inherit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
)

// A definitionApplier holds what the steps of one [Apply] share.
type definitionApplier struct {
	tx     *site.Tx
	parent *peers.State
	def    *definition.Definition
	// unseen is this site's log beyond seen, which is how far the consolidated site had applied it when it logged def.
	unseen *apply.UnseenIndex
	seen   offsets.Vector
	// last is the shape of the definition before.
	last         definition.Schema
	former, next *catalog.Catalog
	// pairs has each defined table with its counterpart here.
	pairs []catalog.Pair
	// migrated is set if this site alters its database by a migration of its own, and def must not.
	migrated  bool
	takeovers []*takeover
	// removed holds the rows that were in the way of a change to their table.
	removed []*removedRows
	// unfilled lists the tables whose rows are yet to get initial values, and widened those in which only new columns do.
	unfilled, widened []change.TableID
	held              int64
}

// Apply carries out a Define instruction, and returns how many exceptions that has made.
// A definition that the database cannot follow stops the consolidated site's changes.
func Apply(tx *site.Tx, parent *peers.State, in backlog.Instruction, unseen *apply.UnseenIndex) (held int64, err error) {
	a := &definitionApplier{tx: tx, parent: parent, unseen: unseen, seen: in.Seen, former: tx.Catalog(), next: tx.Catalog().Clone()}
	a.def, err = definition.Decode(in.Blob)
	steps := []func() error{
		a.readLast, a.pair, a.awaitOwnMigration, a.findUnfilled, a.alter, a.updateCatalog,
		a.sendUp, a.fillByRow, a.askForComputed, a.keepBriefing,
	}
	for _, step := range steps {
		if err == nil {
			err = step()
		}
	}
	passing := errors.Is(err, engine.ErrBusy) || errors.Is(err, engine.ErrFull) || errors.Is(err, context.Canceled)
	if err == nil || passing || peers.Halts(err) {
		return a.held, err
	}
	return 0, &site.StoppedError{
		Peer: parent.Name, Cause: fmt.Sprintf("it has changed this site's share, and the database cannot follow (%v)", err),
		Remedy: "remove what is in the way; every run tries again",
	}
}

func (a *definitionApplier) keepBriefing() error { return standby.KeepBriefing(a.tx.ControlTx, a.def) }

func (a *definitionApplier) readLast() error {
	last, err := a.tx.Store.Definitions.Received()
	if err != nil {
		return err
	} else if last == "" {
		TakeSpelling(a.tx, a.next, a.def)
		return nil
	}
	a.def.Spell(a.next)
	return json.Unmarshal([]byte(last), &a.last)
}

// pair finds each defined table's counterpart, and the tables and columns of this site's own that join the share.
func (a *definitionApplier) pair() error {
	if err := a.releaseTargets(); err != nil {
		return err
	}
	a.pairs, a.migrated = a.next.Pair(a.def.Tables, a.def.Dropped, a.def.Local), a.def.Local
	for i, p := range a.pairs {
		if p.Here == nil {
			continue
		}
		a.pairs[i].Ahead = stillAhead(p, a.lastDefined(p))
		a.migrated = a.migrated || a.pairs[i].Ahead
		t := &takeover{Pair: p, whole: !p.Here.Inherited, columns: a.next.Joined(p)}
		if t.Here = new(*p.Here); (t.whole || len(t.columns) > 0) && a.former.FilledBy(t.Here) == nil {
			t.takeBaselines(a.next)
			t.missed, t.uploadOnly = a.passedOver(p), slices.Contains(a.def.UploadOnly, p.Defined.ID)
			a.takeovers = append(a.takeovers, t)
		}
	}
	return nil
}

// passedOver reports whether the last definition had a table or column that only now finds its counterpart here.
func (a *definitionApplier) passedOver(p catalog.Pair) bool {
	known := a.next.TableByID(p.Defined.ID)
	if known == nil || !known.Ahead {
		return false
	}
	return known != p.Here || slices.ContainsFunc(known.Former, func(c catalog.Column) bool { return p.Renumbered(known).Position(c.ID) >= 0 })
}

// lastDefined returns a table that is here as it was last defined, under the new definition's ids.
func (a *definitionApplier) lastDefined(p catalog.Pair) *catalog.Table {
	if at := slices.IndexFunc(a.last.Tables, func(t *catalog.Table) bool { return t.ID == p.Here.ID }); at >= 0 {
		return p.Renumbered(a.last.Tables[at])
	}
	return p.Renumbered(p.Here.Narrowed(func(i int) bool { return a.next.Inherits(p.Here.Columns[i].ID) }))
}

// dropped returns the tables here that the consolidated site has dropped.
func (a *definitionApplier) dropped() (tables []*catalog.Table) {
	for _, t := range a.next.Tables {
		paired := slices.ContainsFunc(a.pairs, func(p catalog.Pair) bool { return p.Here == t })
		if t.Unfit != catalog.Gone && t.Inherited && slices.Contains(a.def.Dropped, t.ID) && !paired {
			tables = append(tables, t)
		}
	}
	return tables
}

// updateCatalog makes the catalog agree with the definition, which the database now fits, and passes the change on to remotes.
func (a *definitionApplier) updateCatalog() error {
	revision := a.revision()
	if err := addToCatalog(a.tx, a.next, a.def, a.pairs); err != nil {
		return err
	}
	if err := a.updateTargets(); err != nil {
		return err
	}
	for _, rows := range a.removed {
		if err := a.putBack(rows); err != nil {
			return err
		}
		revision.Resend.Tables = append(revision.Resend.Tables, rows.table.ID)
	}
	if err := a.fillAtOnce(); err != nil {
		return err
	}
	if err := globalkey.Start(a.tx, a.former, a.next, a.def.Floor); err != nil {
		return err
	}
	if _, err := schema.Screen(a.tx.ControlTx, a.next); err != nil {
		return err
	}
	a.tx.Logger.WarnAll(a.next.Prune())
	if obstacle := schema.CheckPublications(a.tx.ControlTx, a.next); obstacle != nil {
		return &site.StoppedError{Peer: a.parent.Name, Cause: obstacle.Cause, Remedy: obstacle.Edit}
	}
	return schema.Revise(a.tx, revision)
}

// revision says what the definition means for this site's remotes. It must come before the next catalog has the definition's tables.
func (a *definitionApplier) revision() schema.Revision {
	r := schema.Revision{Next: a.next, SchemaOnly: true, Local: a.def.Local}
	r.RebuildMembership = a.migrated || len(a.removed)+len(a.takeovers) > 0 || len(a.pairs) != len(a.last.Tables)
	for _, p := range a.pairs {
		if p.Here == nil {
			r.RebuildMembership = true
			continue
		}
		was := a.lastDefined(p)
		r.RebuildMembership = r.RebuildMembership || !p.Defined.Extends(was) || p.Here.ID != p.Defined.ID
		if a.def.Local {
			r.Migrated = append(r.Migrated, was.ID)
		} else if !schema.KeepsRows(was, p.Defined) {
			r.Resend.Tables = append(r.Resend.Tables, was.ID)
		}
	}
	return r
}

// sendUp sends what this site had in tables and columns that have joined its share, and asks for the rows that it could not keep.
func (a *definitionApplier) sendUp() error {
	var missed []change.TableID
	err := a.withUnsent(func(unsent apply.ShareChange) error {
		for _, t := range a.takeovers {
			if t.missed {
				missed = append(missed, t.Defined.ID)
			}
			if err := t.sendUp(a.tx, unsent); err != nil {
				return err
			}
		}
		for _, removed := range a.removed {
			if err := removed.rows.Drain(func(row change.Row) error { return unsent.Ask(removed.table.ID, row) }); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && missed != nil {
		err = schema.AskForTables(a.tx, missed)
	}
	if err != nil {
		return err
	}
	return schema.DropBaselines(a.tx, a.former)
}

func (a *definitionApplier) withUnsent(work func(apply.ShareChange) error) error {
	return a.tx.InSession(a.parent.Name, func(session *apply.Session) error {
		err := work(session.NewShareChange(a.unseen, a.seen))
		a.held += session.Held
		return err
	})
}

// askForComputed is for a remote that has just joined or turned to a standby, whose engine the consolidated site cannot know.
func (a *definitionApplier) askForComputed() error {
	// A server that turns keeps the generated columns that it has.
	if needs := a.last.Dump.Engine == "" || a.reworded() && !a.tx.DB.Facts().Typed; !needs || a.def.Dump.Engine == a.tx.DB.Schema().Engine() {
		return nil
	}
	return schema.AskForComputed(a.tx)
}
