// Package verify compares a remote's tables with its share, and repairs them, by steps that travel in the log.
//
// The consolidated site asks (ask.go) and the remote answers (answer.go), in the terms of package protocol. A step that
// needs a scan of a table becomes a task (task.go), so that no transaction is long. docs/internals/verify.md describes the method.
package verify

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/internal/suggest"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// Options say what is compared.
type Options struct {
	// Repair gives the remote this site's rows where they differ. It keeps what they replace as exceptions.
	Repair bool
	// Tables names those to compare. If it is empty, the whole share is compared.
	Tables []string
}

// Start asks a remote the first question about each table, in place of any verification of
// it that is under way. It returns a sentence on each table that cannot be compared.
func Start(tx *site.Tx, remote string, o Options) (notes []string, err error) {
	p, err := peers.Find(tx.ControlTx, remote)
	if err != nil {
		return nil, err
	}
	if err := checkRemote(tx, p); err != nil {
		return nil, err
	}
	views, err := chosenViews(p.Name, tx.Plan.Share(p.Name), o.Tables)
	if err != nil {
		return nil, err
	}
	for _, v := range views {
		state := &store.Verification{Peer: p.Name, Table: v.Table.ID, Repair: o.Repair, Started: tx.Now().UTC()}
		if former, err := tx.Store.Verifications.Get(p.Name, v.Table.ID); err != nil {
			return nil, err
		} else if former != nil {
			state.Run, state.Earlier = former.Run, knownDifference(former)
		}
		if err := (&asker{tx: tx, state: state}).begin(); err != nil {
			return nil, err
		}
		if err := tx.Store.Verifications.Set(state); err != nil {
			return nil, err
		}
		if state.Skipped != "" {
			notes = append(notes, skippedSentence(v.Table.Name, state))
		}
	}
	if len(notes) == len(views) {
		return nil, fmt.Errorf("there is nothing to compare at %s. %s", p.Name, strings.Join(notes[:min(len(notes), shownKeys)], " "))
	}
	return notes, nil
}

func checkRemote(tx *site.Tx, p *peers.State) error {
	switch {
	case p.Consolidated:
		return site.Usagef("%s is the consolidated site of %s, and starts the comparison: run there: dbremote verify %[2]s",
			p.Name, tx.Catalog().Site)
	case peers.Silent(p.Peer):
		return fmt.Errorf("%s is ONE WAY, so its answers cannot arrive: restate its share with SYNCHRONIZE SUBSCRIPTION instead", p.Name)
	case recovery.InProgress(p):
		return fmt.Errorf("a recovery with %s is under way: verify it once dbremote status no longer says so", p.Name)
	}
	invited, err := tx.Store.Invitations.Get(p.Name)
	if invited != nil && (!invited.Accepted || invited.Loaded == 0) {
		return fmt.Errorf("%s has not joined yet: verify it once dbremote status no longer says so", p.Name)
	}
	return err
}

func chosenViews(remote string, share *route.Share, names []string) ([]*route.View, error) {
	views := share.Views()
	if len(views) == 0 {
		return nil, fmt.Errorf("%s has no table to compare: give it one with CREATE SUBSCRIPTION and START SUBSCRIPTION", remote)
	}
	var known []string
	for _, v := range views {
		known = append(known, v.Table.Name)
	}
	named := func(among []string, name string) bool {
		return slices.ContainsFunc(among, func(other string) bool { return catalog.SameName(name, other) })
	}
	for _, name := range names {
		if named(known, name) {
			continue
		}
		if closest, ok := suggest.Closest(name, known); ok {
			return nil, site.Usagef("the share of %s has no table %q: did you mean %s?", remote, name, closest)
		}
		return nil, site.Usagef("the share of %s has no table %q: to see what it subscribes to, run: dbremote sql --dump", remote, name)
	}
	return slices.DeleteFunc(views, func(v *route.View) bool { return len(names) > 0 && !named(names, v.Table.Name) }), nil
}

// whyIncomparable says why a remote's table may differ from its share although nothing is wrong, or "".
func whyIncomparable(plan *route.Plan, remote string, table change.TableID) string {
	switch v := plan.Share(remote).View(table); {
	case v == nil || v.Table.Unfit != "":
		return "it has left the share"
	case plan.Catalog().Target(remote, table) != nil && !plan.Catalog().Peer(remote).Upgraded:
		return "it goes to a target, which can be compared only once dbremote has been upgraded there"
	case v.UploadOnly():
		return "it is UPLOAD ONLY, so the remote has no copy of it"
	case len(v.Digest().Stopped) > 0:
		return "a subscription to it is stopped"
	}
	return ""
}
