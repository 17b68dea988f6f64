package setup

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/inherit"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
)

// A batch of copied rows ends at either of these.
const (
	batchRows  = 1000
	batchBytes = 1 << 20
)

// copyTables fills the plain copies, except those whose rows are to be kept, which it returns.
func (x *extraction) copyTables(c *catalog.Catalog, def *definition.Definition) (toMerge []*route.View, err error) {
	views := slices.DeleteFunc(x.from.Plan.Share(x.enrollment.remote).Views(), func(v *route.View) bool { return v.Target != nil })
	x.to.DB.Capture().Use(slices.DeleteFunc(slices.Clone(c.Tables), func(t *catalog.Table) bool { return !t.Inherited }))
	allEmpty := true
	for _, v := range views {
		hadRows, err := x.handleExisting(c.TableByID(v.Table.ID), site.RowsInCopy)
		if err != nil {
			return nil, err
		}
		// All its rows may have been deleted in a time that this site has lost.
		hadRows = hadRows || apply.HadTable(x.formerWork.OutOfStep, v.Table.Name)
		if allEmpty = allEmpty && !hadRows; hadRows && x.options.Existing == KeepExisting {
			toMerge = append(toMerge, v)
		}
	}
	if err := x.enrollment.commit(x.from); err != nil {
		return nil, err
	}
	for _, v := range views {
		if !slices.Contains(toMerge, v) {
			if err := x.copyTable(v, c.TableByID(v.Table.ID)); err != nil {
				return nil, err
			}
		}
	}
	if allEmpty && x.copiesEverything() {
		err = x.from.DB.Schema().CopyExtras(x.to.DB, def.Dump)
	}
	return toMerge, err
}

// handleExisting reports whether a table at the remote has rows. It deletes them or refuses them, as the options say.
func (x *extraction) handleExisting(t *catalog.Table, refusal site.Refusal) (hadRows bool, err error) {
	hadRows, err = hasRows(x.to, t)
	switch {
	case !hadRows || x.options.Existing == KeepExisting:
		return hadRows, err
	case x.options.Existing == ReplaceExisting:
		return true, inherit.EmptyTable(x.to, t, func(change.Row) error { return nil })
	}
	return true, site.Refusef(refusal, "table %s of %s has rows", t.Name, x.to.Site().Database)
}

func (x *extraction) copyTable(v *route.View, t *catalog.Table) error {
	var batch []change.Change
	size := 0
	err := x.enrollment.scan(x.from, v, t, func(c change.Change) error {
		batch = append(batch, c)
		if size += c.New.Size(); len(batch) < batchRows && size < batchBytes {
			return nil
		}
		err := x.insert(t, batch)
		batch, size = batch[:0], 0
		return err
	})
	if err != nil {
		return err
	}
	return x.insert(t, batch)
}

func (x *extraction) insert(t *catalog.Table, batch []change.Change) error {
	for rest := batch; len(rest) > 0; rest = rest[1:] {
		n, err := x.to.DB.Apply(t, rest)
		if rest = rest[n:]; err != nil || len(rest) == 0 {
			return err
		}
		// The batch has stopped at this row. Inserting it alone shows why.
		if _, err := x.to.DB.Rows(t).Insert(rest[0].New); err != nil {
			return fmt.Errorf("%s refuses a row of %s: %w", x.to.Site().Database, t.Name, err)
		}
	}
	return nil
}

// mergeTable adds the share's rows to those that the remote has, and logs the remote's to be sent up.
func (x *extraction) mergeTable(v *route.View) error {
	if v.UploadOnly() {
		// Only the consolidated site knows which of the rows it has had before.
		return x.to.InSession(x.from.Catalog().Site, func(session *apply.Session) error { return session.SendUp(v.Table.ID, 0) })
	}
	return x.to.InSession("", func(session *apply.Session) error {
		up := x.to.Plan.Share(x.from.Catalog().Site).View(v.Table.ID)
		merge := session.Merge(up, x.formerWork)
		if err := x.enrollment.scan(x.from, v, up.Table.Table, func(c change.Change) error { return merge.Add(c.New) }); err != nil {
			return err
		}
		return merge.Close()
	})
}

// copiesEverything reports whether the remote gets every row and column that can be replicated.
func (x *extraction) copiesEverything() bool {
	share, copiedOnly := x.from.Plan.Share(x.enrollment.remote), catalog.CopiedOnly(x.from.Catalog())
	return !slices.ContainsFunc(x.from.Catalog().Tables, func(t *catalog.Table) bool {
		v := share.View(t.ID)
		return t.Unfit == "" && !slices.Contains(copiedOnly, t) && (v == nil || !v.Whole() || v.Target != nil)
	})
}
