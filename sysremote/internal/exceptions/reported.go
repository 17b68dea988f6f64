package exceptions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/health"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// ForReport returns this site's oldest exceptions, the held ones first.
func ForReport(tx *site.ControlTx) (all []health.Exception, err error) {
	for _, kind := range []string{store.Held, store.Conflict} {
		ids, err := tx.Store.Exceptions.Oldest(kind, health.MaxExceptions)
		if err != nil {
			return nil, err
		}
		for _, id := range ids[:min(len(ids), health.MaxExceptions-len(all))] {
			stored, err := tx.Store.Exceptions.From(id)
			if stored == nil {
				return nil, err
			}
			e := describe(tx.Plan, stored)
			sent := health.Exception{
				ID: e.ID, Time: e.Time, From: e.Site, Table: e.Table, TableID: stored.TableID, Kind: e.Kind, Operation: e.Operation,
				Reason: e.Reason, Row: cellsOf(e.Row), Lost: cellsOf(e.Lost), Kept: cellsOf(e.Kept),
			}
			sent.Shorten()
			KeepPrivate(tx.Catalog(), &sent)
			all = append(all, sent)
		}
	}
	return all, nil
}

// KeepPrivate takes out of an exception the values that the consolidated site never gets: those of this site's own tables and columns.
func KeepPrivate(c *catalog.Catalog, e *health.Exception) {
	ownTable := !c.Inherits(change.ColumnID(e.TableID)) // Tables and columns are numbered alike.
	if ownTable {
		e.Reason = "its table is not shared with the sites above " + c.Site
	}
	for _, cells := range []*[]health.Cell{&e.Row, &e.Lost, &e.Kept} {
		had := len(*cells)
		*cells = slices.DeleteFunc(*cells, func(cell health.Cell) bool { return ownTable || !c.Inherits(cell.Column) })
		e.Partial = e.Partial || len(*cells) < had
	}
}

func cellsOf(values Values) (cells []health.Cell) {
	for _, v := range values {
		cells = append(cells, health.Cell{Column: v.id, Name: v.Column, Value: v.value.Append(nil)})
	}
	return cells
}

func reportedValues(cells []health.Cell) Values {
	var stored store.Cells
	for _, cell := range cells {
		v, _, _ := change.CutValue(string(cell.Value))
		stored = append(stored, store.Cell{Name: cell.Name, Value: v})
	}
	return ValuesOf(stored)
}

// A Listing is a remote's exceptions as it has last reported them.
type Listing struct {
	// Path leads to the site, and Time is when the report arrived.
	Path string
	Time time.Time
	// Exceptions are those that the filter picks, oldest first.
	Exceptions []Exception
	// Unlisted counts those that the report had no room for, whether or not the filter would pick them.
	Unlisted int64
	// Failure says why the site could not do the last retry or discard that has failed, or is empty.
	Failure string

	newest int64
}

// Reported returns the exceptions of the site that f.At names.
func Reported(tx *site.ControlTx, f Filter) (*Listing, error) {
	path, err := pathTo(tx, catalog.Fold(f.At))
	if err != nil {
		return nil, err
	}
	remote, rest, _ := strings.Cut(path, "/")
	stored, report, err := lastReport(tx, remote)
	if err != nil {
		return nil, err
	}
	listing, at := &Listing{Path: path, Time: stored.Time}, report.Site(rest)
	if at == nil && rest != "" {
		return nil, fmt.Errorf("the report of %s does not list %s: if there is such a site, run at %s: dbremote exceptions", remote, rest,
			rest[strings.LastIndexByte(rest, '/')+1:])
	} else if at == nil {
		return listing, nil
	}
	listing.Unlisted, listing.Failure, listing.newest = max(at.Held+at.Conflicts-int64(len(at.Exceptions)), 0), at.Failure, at.Newest
	for _, e := range at.Exceptions {
		if f.picks(e.ID, e.From, e.Table, e.Time) {
			listing.Exceptions = append(listing.Exceptions, Exception{
				ID: e.ID, Time: e.Time, Site: e.From, Table: e.Table, Kind: e.Kind, Operation: e.Operation, Reason: e.Reason,
				Row: reportedValues(e.Row), Lost: reportedValues(e.Lost), Kept: reportedValues(e.Kept), Partial: e.Partial,
			})
		}
	}
	slices.SortFunc(listing.Exceptions, func(a, b Exception) int { return cmp.Compare(a.ID, b.ID) })
	return listing, nil
}

func lastReport(tx *site.ControlTx, remote string) (stored *store.Report, report *health.Report, err error) {
	p, err := peers.Find(tx, remote)
	switch {
	case err != nil:
		return nil, nil, err
	case p.Consolidated:
		return nil, nil, site.Usagef("%s is the consolidated site, and only remotes report: run at %[1]s: dbremote exceptions", p.Name)
	case peers.Silent(p.Peer):
		return nil, nil, fmt.Errorf("%s is ONE WAY, so no report can arrive: run at %[1]s: dbremote exceptions", p.Name)
	case p.Upgraded:
		if stored, err = tx.Store.Reports.Get(p.Name); err != nil {
			return nil, nil, err
		}
	}
	if stored == nil || stored.Body == "" {
		return nil, nil, fmt.Errorf("%s has not reported yet, which the first release never does: "+
			"upgrade dbremote there, or run at %[1]s: dbremote exceptions", p.Name)
	}
	report, err = health.Decode(stored.Body)
	return stored, report, err
}

// pathTo finds a site further down by its name alone, if the reports list just one of that name.
func pathTo(tx *site.ControlTx, name string) (string, error) {
	c := tx.Catalog()
	if c.Peer(name) != nil || strings.Contains(name, "/") || tx.Outdated() {
		return name, nil
	}
	var paths []string
	err := tx.Store.Reports.Each(func(stored *store.Report) error {
		if parent := c.Parent(); parent != nil && stored.Peer == parent.Name {
			return nil
		}
		report, err := health.Decode(stored.Body)
		for _, at := range report.Sites {
			if path := health.Join(stored.Peer, at.Path); strings.HasSuffix(path, "/"+name) {
				paths = append(paths, path)
			}
		}
		return err
	})
	if len(paths) > 1 {
		return "", site.Usagef("several sites are called %s: name one of %s", name, strings.Join(paths, ", "))
	}
	return append(paths, name)[0], err
}
