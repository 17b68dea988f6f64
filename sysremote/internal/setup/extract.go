package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/engines"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/health"
	"example.org/dbremote/sysremote/internal/inherit"
	"example.org/dbremote/sysremote/internal/invitation"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/statement"
	"example.org/dbremote/sysremote/internal/store"
)

// ExtractOptions say how a remote's database is made.
type ExtractOptions struct {
	// Link is the remote's default link, by default this site's. Address replaces that of its grant.
	Link, Address string
	// Existing says what becomes of rows that the database has. Without it they are refused.
	Existing Existing
	// Replace allows a remote that was extracted before. Its former database stops replicating.
	Replace bool
}

// Existing is what extraction does with the rows that it finds in the remote's tables.
type Existing string

const (
	// ReplaceExisting deletes them.
	ReplaceExisting Existing = "replace"
	// KeepExisting sends them up. Where this site has another row of the same key, that wins, and the remote's
	// is kept there as an exception. Of the remote's former database, only what this site has not had is sent up.
	KeepExisting Existing = "keep"
)

// Extract fills a database for a remote from one snapshot of s. If it fails, that database is left as it was.
func Extract(ctx context.Context, s *site.Site, remote, database string, how ExtractOptions) (*Report, error) {
	e, err := newEnrollment(remote, how.Address, how.Replace)
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]Existing{"", ReplaceExisting, KeepExisting}, how.Existing) {
		return nil, site.Usagef("existing rows cannot be %q: choose %s or %s", how.Existing, ReplaceExisting, KeepExisting)
	}
	if engines.Same(s.Database, database) {
		return nil, site.Usagef("%s is this site's own database: name another for %s", engines.Name(database), e.remote)
	}
	if how.Replace && how.Existing == KeepExisting {
		if err := prepareFormer(ctx, s, e.remote, database, s.Options); err != nil {
			return nil, err
		}
	}
	err = inNewSite(database, s.Database, s.Options, func(target *site.Site) error {
		return target.InstallOnce(ctx, func(to *site.Tx) error {
			return schema.NewWriter(ctx, s, 0).InTx(func(from *site.Tx) error {
				return (&extraction{enrollment: e, options: how, from: from, to: to}).run()
			})
		})
	})
	if err != nil {
		return nil, e.abandon(ctx, s, err)
	}
	return &e.report, e.handOver(ctx, s)
}

// inNewSite calls install with a database that is created if need be, as private as source, and removed again if install fails.
func inNewSite(database, source string, o site.Options, install func(*site.Site) error) error {
	created := engines.MissingFile(database)
	s, err := site.Create(database, source, o)
	if err != nil {
		return err
	}
	if err = errors.Join(install(s), s.Close()); err != nil && created {
		_ = os.Remove(database) // It is empty, if it is there at all.
	}
	return err
}

// An extraction is under way in a transaction on each of the two databases.
type extraction struct {
	enrollment *enrollment
	options    ExtractOptions
	from, to   *site.Tx
	// formerTargets are those of the site that is replaced. Their names depend on the renames that they have been through.
	formerTargets []*catalog.LocalTarget
	// formerSpelling is that site's, for which its tables were made.
	formerSpelling *catalog.Spelling
	formerAmounts  bool
	// formerWork is what that site had not sent, if its rows are kept.
	formerWork apply.Former
}

func (x *extraction) run() error {
	if err := x.clearFormerSite(); err != nil {
		return withoutRetry(err)
	}
	if err := x.enrollment.replaceUnfinished(x.from); err != nil {
		return err
	}
	x.enrollment.engine = x.to.DB.Schema().Engine()
	def, err := x.enrollment.enroll(x.from)
	if err != nil {
		return err
	}
	if err := x.storeFirstReport(x.from, x.enrollment.remote); err != nil {
		return err
	}
	return withoutRetry(x.fill(def))
}

// withoutRetry keeps this site's transaction from being run again once the remote's has gone too far for that.
func withoutRetry(err error) error {
	if errors.Is(err, engine.ErrRetry) {
		return busyError(err.Error())
	}
	return err
}

type busyError string

func (e busyError) Error() string { return string(e) }
func (e busyError) Unwrap() error { return engine.ErrBusy }

// clearFormerSite refuses a database that is a site, unless that is to be replaced. Then it removes its capture.
func (x *extraction) clearFormerSite() error {
	e, database := x.enrollment, x.to.Site().Database
	former, err := storedCatalog(x.to.Store)
	switch {
	case former == nil:
		return err
	case former.Site != e.remote:
		return fmt.Errorf("%s is already the site %s: name another file for %s", database, former.Site, e.remote)
	case !e.replace:
		return site.Refusef(site.AlreadyThisRemote, "%s is already the site %s", database, former.Site)
	}
	x.formerSpelling, x.formerAmounts = &former.Spelling, former.Amounts
	if err := x.recallTargets(former); err != nil {
		return err
	}
	wasTop := former.Parent() == nil && former.Peer(x.from.Catalog().Site) != nil
	if x.options.Existing == KeepExisting && former.Parent() != nil {
		err = x.recallUnsent()
	} else if x.options.Existing == KeepExisting && wasTop {
		err = x.recallFormerTop()
	}
	if err != nil {
		return err
	}
	if len(former.Peers) > 1 && !wasTop {
		// A dump is for a site without publications, and a new remote has this one.
		e.report.Statements = "DROP PUBLICATION " + catalog.Everything + ";\n\n" + statement.Dump(former)
		e.report.Caveats = append(e.report.Caveats, fmt.Sprintf("%s had remotes of its own, which are now cut off. "+
			"Give it the statements below again, and then extract each with --replace --existing keep.", former.Site))
	}
	return removeCapture(x.to)
}

func (x *extraction) recallUnsent() (err error) {
	var known *invitation.Former
	if peer := x.from.Catalog().Peer(x.enrollment.remote); peer != nil && peer.Extracted {
		p, err := peers.Load(x.from.ControlTx, peer)
		if err == nil {
			known, err = describeFormer(x.from.ControlTx, p)
		}
		if err != nil {
			return err
		}
	}
	removed, err := lastRemoved(x.from.ControlTx)
	if err != nil {
		return err
	}
	x.formerWork, err = readFormer(x.to, known, removed)
	x.enrollment.resends = x.formerWork.InStep
	return err
}

// recallFormerTop is for a database whose place this site has taken.
func (x *extraction) recallFormerTop() (err error) {
	if err := x.to.LoadCatalog(); err != nil {
		return err
	}
	defer func() { x.to.Plan = nil }() // The database is about to be made another site.
	if x.formerWork, err = standby.WorkOfFormerTop(x.from, x.to); err == nil && !x.formerWork.InStep {
		x.formerWork.OutOfStep = &store.OutOfStep{Removed: true}
		for _, t := range catalog.CapturedTables(x.to.Catalog()) {
			x.formerWork.OutOfStep.Tables = append(x.formerWork.OutOfStep.Tables, t.Name)
		}
		x.enrollment.report.Caveats = append(x.enrollment.report.Caveats, fmt.Sprintf("The log of %s does not explain all its rows. "+
			"Those that this site lacks go up, even if they were deleted here, and those that differ are kept there as exceptions.", x.enrollment.remote))
	}
	return err
}

// fill makes the remote's database a site that holds the definition's share.
func (x *extraction) fill(def *definition.Definition) error {
	e, here, to := x.enrollment, x.from.Catalog(), x.to
	parent := &catalog.Peer{
		Name: here.Site, Address: here.Address, Consolidated: true, Extracted: true, TellsTriggers: true,
		Upgraded: true, Said: catalog.Release{Upgraded: true},
	}
	c := &catalog.Catalog{
		Site: e.remote, Link: cmp.Or(x.options.Link, here.Link), LinkType: def.Terms.LinkName, Depth: here.Depth + 1, Publications: everything(),
		Peers:         []*catalog.Peer{parent},
		VirtualTables: true,
	}
	if x.from.DB.Schema().Engine() != to.DB.Schema().Engine() {
		if err := definition.NewBuilder(x.from.ControlTx).AddValueKinds(def, everyTable); err != nil {
			return err
		}
	}
	if x.formerSpelling != nil && here.Peer(e.remote).Spelling == "" {
		def.Spelling, def.Amounts = *x.formerSpelling, def.Amounts && x.formerAmounts
	}
	inherit.TakeSpelling(to, c, def)
	var toMerge []*route.View
	leftOut, err := to.DB.Schema().Build(def.Dump, func() (err error) {
		if err := to.Store.Create(); err != nil {
			return err
		}
		if err := inherit.First(to, c, def); err != nil {
			return err
		}
		if err := x.createTargets(c, def); err != nil {
			return err
		}
		toMerge, err = x.copyTables(c, def)
		return err
	})
	if err != nil {
		return err
	}
	if err := x.startRemote(c, def); err != nil {
		return err
	}
	for _, v := range toMerge {
		if err := x.mergeTable(v); err != nil {
			return err
		}
	}
	if unsent := x.formerWork.Unsent; unsent != nil {
		if err := to.InSession(here.Site, unsent.Send); err != nil {
			return err
		}
	}
	if err := x.fillTargets(); err != nil {
		return err
	}
	e.report.Tables = len(def.Tables) + len(def.Targets)
	e.report.Caveats = slices.Concat(e.report.Caveats, def.Dump.LeftOut, leftOut, e.collisionCaveat(x.from), e.zoneCaveat(x.from, c.Spelling))
	return globalkey.Advance(to)
}

// startRemote stores the remote's catalog, and starts its capture and its streams.
func (x *extraction) startRemote(c *catalog.Catalog, def *definition.Definition) error {
	// Building the schema may have added foreign keys and unique indexes since the catalog was made.
	if err := inherit.First(x.to, c, def); err != nil {
		return err
	}
	if err := globalkey.Start(x.to, new(catalog.Catalog), c, def.Floor); err != nil {
		return err
	}
	if err := schema.Revise(x.to, schema.Revision{Next: c}); err != nil {
		return err
	}
	if err := peers.Start(x.to.ControlTx, c.Parent(), x.enrollment.start, x.enrollment.key); err != nil {
		return err
	}
	if err := standby.KeepBriefing(x.to.ControlTx, def); err != nil {
		return err
	}
	if err := x.storeFirstReport(x.to, c.Parent().Name); err != nil {
		return err
	}
	if file := x.fileOf(x.from); file != "" {
		if err := x.to.Store.Notes.Set(store.Note{Kind: store.Database, Name: c.Parent().Name, Time: x.to.Now(), Text: file}); err != nil {
			return err
		}
	}
	return schema.ReportTriggers(x.to)
}

// storeFirstReport gives one of the two sites the report of a remote at which all is well, so that none has to be sent.
func (x *extraction) storeFirstReport(tx *site.Tx, peer string) error {
	report := &health.Report{Version: x.from.Site().Options.Version}
	if file := x.fileOf(x.to); file != "" {
		report.Arguments = []string{"-c", file}
	}
	edition := report.EditionAfter("")
	return tx.Store.Reports.Set(&store.Report{Peer: peer, Edition: edition, Heard: edition, Time: tx.Now(), Body: report.Encode()})
}

// fileOf returns the path by which the other site's remedies name a database. It is empty if remedies name none,
// and for a server, whose address is not for other sites to know.
func (x *extraction) fileOf(tx *site.Tx) string {
	path, err := filepath.Abs(tx.Site().Database)
	if _, missing := os.Stat(path); err != nil || missing != nil || x.from.Site().Options.Arguments == nil {
		return ""
	}
	return path
}
