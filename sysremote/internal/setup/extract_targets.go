package setup

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/inherit"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/words"
)

// recallTargets notes the targets of a remote that is extracted anew. Only its key shows that their ids are this site's.
func (x *extraction) recallTargets(former *catalog.Catalog) error {
	theirs, err := x.to.Store.PeerKeys.Get(x.from.Catalog().Site)
	if theirs == nil {
		return err
	}
	same, err := peers.HasKey(x.from.ControlTx, x.enrollment.remote, *theirs)
	if same {
		x.formerTargets = slices.Concat(former.LocalTargets, former.Idle)
	}
	return err
}

// createTargets makes and checks the remote's targets, before any row is copied.
func (x *extraction) createTargets(c *catalog.Catalog, def *definition.Definition) error {
	if len(def.Targets) == 0 {
		return nil
	}
	f := inherit.NewTargetUpdater(x.to, nil, c)
	if err := f.Recall(x.formerTargets); err != nil {
		return err
	}
	if err := f.Update(def.Targets, nil); err != nil {
		return fmt.Errorf("%s: %w", x.to.Site().Database, err)
	}
	x.enrollment.report.Caveats = append(x.enrollment.report.Caveats, f.Notes...)
	if err := schema.Describe(x.to.ControlTx, c); err != nil {
		return err
	}
	for _, in := range c.LocalTargets {
		if in.Mapping.Kind == catalog.TargetProcedure {
			continue
		}
		if _, err := x.handleExisting(c.Table(in.Mapping.Name), site.RowsInTarget); err != nil {
			return err
		}
	}
	return nil
}

// fillTargets gives the targets their first rows, once the remote is a site.
func (x *extraction) fillTargets() error {
	e, locals := x.enrollment, x.to.Catalog().LocalTargets
	if len(locals) == 0 {
		return nil
	}
	return x.to.InSession("", func(session *apply.Session) error {
		applier := x.to.Targets().NewApplier(session, nil, nil)
		source := apply.LogPosition{Commit: e.start.Offset, Time: x.from.Now().UnixMilli()}
		for _, in := range locals {
			v := x.from.Plan.Share(e.remote).View(in.Source.ID)
			err := e.scanAsChanges(x.from, v, in.Source, func(c change.Change) error { return applier.Apply([]change.Change{c}, source) })
			if err != nil {
				return err
			}
		}
		err := applier.Close()
		if session.Held > 0 {
			e.report.Caveats = append(e.report.Caveats, fmt.Sprintf("The targets did not take %s: to see why, run at %s: dbremote exceptions",
				words.Count(session.Held, "row"), e.remote))
		}
		return err
	})
}
