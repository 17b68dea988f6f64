package schema

import (
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
)

// newColumns are those that one [Revision] gives remotes, in tables that they have already.
type newColumns struct {
	// byTable holds those of which only the values are sent, and byRemote the same again.
	byTable  map[change.TableID][]*route.NewColumns
	byRemote map[string]map[change.TableID]*route.NewColumns
	// whole lists, by remote, the tables that must be sent whole instead.
	whole map[string][]change.TableID
}

// findNewColumns compares each remote's share with the one that it had under a former plan, which may be nil.
func findNewColumns(tx *site.Tx, former *route.Plan, r Revision) (*newColumns, error) {
	n := &newColumns{
		byTable: map[change.TableID][]*route.NewColumns{}, byRemote: map[string]map[change.TableID]*route.NewColumns{},
		whole: map[string][]change.TableID{},
	}
	alike := map[string]*route.NewColumns{}
	for _, remote := range catalog.Remotes(tx.Catalog()) {
		if former == nil || former.Share(remote.Name) == nil {
			continue
		}
		for _, v := range tx.Plan.Share(remote.Name).Views() {
			was := former.Share(remote.Name).View(v.Table.ID)
			if was == nil || slices.Contains(r.Migrated, v.Table.ID) {
				continue
			}
			if err := n.compare(tx, remote, was, v, r, alike); err != nil {
				return nil, err
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(n.byTable)) {
		if err := route.ChooseInitialValues(n.byTable[id]); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// compare notes the columns that one view has gained. alike holds the remotes so far that have gained the same.
func (n *newColumns) compare(tx *site.Tx, remote *catalog.Peer, was, v *route.View, r Revision, alike map[string]*route.NewColumns) error {
	id, added := v.Table.ID, v.ColumnsBeyond(was)
	if len(added) == 0 {
		return nil
	}
	sent, err := tx.Store.Definitions.Sent(remote.Name)
	if sent == nil {
		return err
	}
	hasRows := sent.Tables[id].Share == was.Digest().Share && (r.SchemaOnly || was.Filter() == v.Filter() && len(was.ColumnsBeyond(v)) == 0)
	if !hasRows || !remote.Upgraded || r.Local || !takesValues(was, v, added) {
		if r.keepsRows(sent.Tables[id].Share, v.Digest().Share) {
			n.whole[remote.Name] = append(n.whole[remote.Name], id)
		}
		return nil
	}
	oneWay := remote.KeepDays > 0
	group := fmt.Sprintf("%p %v %v", v, added, oneWay)
	if alike[group] == nil {
		alike[group] = &route.NewColumns{View: v, Columns: added, OneWay: oneWay}
		n.byTable[id] = append(n.byTable[id], alike[group])
	}
	if n.byRemote[remote.Name] == nil {
		n.byRemote[remote.Name] = map[change.TableID]*route.NewColumns{}
	}
	n.byRemote[remote.Name][id], alike[group].Remotes = alike[group], append(alike[group].Remotes, remote.Name)
	return nil
}

// takesValues reports whether a remote's rows of a view are right once it has the values of some new columns.
func takesValues(was, v *route.View, added []int) bool {
	t := v.Table
	// Under a unique constraint, the rows would not fit the table with any one value but NULL.
	special := func(i int) bool {
		c := t.Columns[i]
		return c.Computed || t.InUnique(i) && (c.NotNull || c.Default != "")
	}
	plain := func(v *route.View) bool { return v.Target == nil && !v.UploadOnly() && !v.Stopped() }
	return plain(was) && plain(v) && KeepsRows(was.Table.Table, t.Table) && !slices.ContainsFunc(added, special)
}

// hasUnkeyed reports whether any remote that gains columns of a table has rows of it without a key.
func (n *newColumns) hasUnkeyed(id change.TableID) bool {
	return slices.ContainsFunc(n.byTable[id], func(added *route.NewColumns) bool { return added.Unkeyed })
}

// initialValues returns those for a remote's definition.
func (n *newColumns) initialValues(remote string) definition.InitialValues {
	values := definition.InitialValues{}
	for _, added := range n.byRemote[remote] {
		values.Set(added.View.Table.Table, added.Initial)
	}
	return values
}

// send logs the values, and the tables that r picks. It comes after every other change that the revision has brought.
func (n *newColumns) send(tx *site.Tx, r Restating) error {
	whole := r.byRemote(tx)
	for remote, ids := range n.whole {
		whole[remote] = append(whole[remote], ids...)
	}
	for _, id := range slices.Sorted(maps.Keys(n.byTable)) {
		var due []*route.NewColumns
		for _, added := range n.byTable[id] {
			added.Remotes = slices.DeleteFunc(added.Remotes, func(remote string) bool { return n.byRemote[remote][id] == nil })
			if added.NeedsSweep || r.picks(added.View) || slices.Contains(r.IfWider, id) {
				for _, remote := range added.Remotes {
					whole[remote] = append(whole[remote], id)
				}
			} else if len(added.Remotes) > 0 {
				due = append(due, added)
			}
		}
		send := func(log *route.LogWriter) error { return route.NewGroupWriter(log).SendNewColumns(due) }
		if err := tx.Log("", send); err != nil {
			return err
		}
	}
	return restate(tx, whole)
}
