package schema

import (
	"slices"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/catalog/provenance"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A Revision is a change of catalog. Statements, extraction, a changed schema and
// a definition from the consolidated site all come to one.
type Revision struct {
	Next *catalog.Catalog
	// Restate lists, by remote, tables to send whole even if its share is the same.
	Restate map[string][]change.TableID
	// SchemaOnly is set if no share was edited: a remote keeps the rows that it has, though its filters may be spelt otherwise.
	SchemaOnly bool
	// Local is set if each site makes the change by itself, to new tables too.
	Local bool
	// Migrated lists the tables whose new columns get their values from a migration, so that none are to be sent.
	Migrated []change.TableID
	// Resend picks the tables to send whole last of all.
	Resend Restating
	// RebuildMembership is set if it must be worked out anew which row follows which.
	RebuildMembership bool
}

// keepsRows reports whether a remote's rows of a table stay valid, given the digests of its share before and after.
func (r Revision) keepsRows(before, after string) bool {
	return before == after || r.SchemaOnly && (before != "" || r.Local)
}

// Revise stores the next catalog, makes capture and the peers' streams agree with it, and logs what each peer needs to follow it.
func Revise(tx *site.Tx, r Revision) error {
	columns, err := revise(tx, r)
	if err != nil {
		return err
	}
	return columns.send(tx, r.Resend)
}

// revise is Revise, but leaves it to the caller to send the values of new columns.
func revise(tx *site.Tx, r Revision) (*newColumns, error) {
	former := tx.Plan
	request, err := adoptCatalog(tx, r)
	if err != nil {
		return nil, err
	}
	columns, err := findNewColumns(tx, former, r)
	if err != nil {
		return nil, err
	}
	if err := notifyRemotes(tx, r, columns); err != nil {
		return nil, err
	}
	if err := orderChannelsUpward(tx); err != nil {
		return nil, err
	}
	if err := request.send(tx); err != nil {
		return nil, err
	}
	return columns, globalkey.Advance(tx)
}

// adoptCatalog makes this site agree with the next catalog, and returns what the consolidated site is to be told of that.
func adoptCatalog(tx *site.Tx, r Revision) (request report, err error) {
	upgraded, err := globalkey.Deal(tx, r.Next, r.Local)
	if err != nil {
		return request, err
	}
	catalog.NoteUnreplicated(r.Next)
	startExpecting(tx, r.Next)
	if err := provenance.FindIndexed(r.Next, tx.DB.Schema()); err != nil {
		return request, err
	}
	request = report{KeyBlocks: catalog.SeatsToAsk(r.Next), Upgraded: upgraded}
	if tx.Plan != nil {
		request.Triggers = catalog.TriggersToTell(r.Next)
	}
	r.Next.Dealing.Asked = max(r.Next.Dealing.Asked, request.KeyBlocks)
	recordSupersededTriggers(tx, r.Next)
	if err := recordConversions(tx, r.Next); err != nil {
		return request, err
	}
	if err := installCapture(tx, r.Next); err != nil {
		return request, err
	}
	former := tx.Plan
	if err := tx.SetCatalog(r.Next); err != nil {
		return request, err
	}
	if former == nil || !tx.Plan.KeepsFollowers(former) || r.RebuildMembership {
		if err := tx.Plan.RebuildFollowers(); err != nil {
			return request, err
		}
	}
	if former != nil && hasNewStandby(former.Catalog(), r.Next) {
		if err := tx.Store.MakerNews.AddAll(); err != nil {
			return request, err
		}
	}
	if err := peers.SyncWithCatalog(tx.ControlTx); err != nil {
		return request, err
	}
	return request, channels.SyncGroupTables(tx.ControlTx, store.NewMember)
}

// hasNewStandby reports whether a standby has been granted, given a new database, or upgraded.
func hasNewStandby(before, after *catalog.Catalog) bool {
	return slices.ContainsFunc(catalog.StandbysOf(after), func(p *catalog.Peer) bool {
		was := before.Peer(p.Name)
		return was == nil || !was.Standby || !was.Extracted || p.Upgraded && !was.Upgraded ||
			before.Succession.Withdrawn[p.Name] != after.Succession.Withdrawn[p.Name]
	})
}

// startExpecting notes from when a remote's silence counts, if its EXPECT EVERY is new.
func startExpecting(tx *site.Tx, next *catalog.Catalog) {
	for _, p := range next.Peers {
		if p.ExpectEvery == 0 || p.Consolidated {
			p.ExpectedSince = time.Time{}
		} else if was := tx.Catalog().Peer(p.Name); was == nil || was.ExpectEvery != p.ExpectEvery || p.ExpectedSince.IsZero() {
			p.ExpectedSince = tx.Now().UTC()
		}
	}
}

func installCapture(tx *site.Tx, c *catalog.Catalog) error {
	wanted := catalog.TablesToCapture(c)
	for _, t := range c.Tables {
		t.Captured = wanted[t.ID]
		t.ReplaceAudited = t.Captured && auditorOf(tx.DB) != nil && auditFindsReplace(c, t)
		t.Timed = catalog.UsesMethod(c, t.ID, catalog.ByLatest)
		t.Counted = len(t.Key) == 0 || catalog.UsesMethod(c, t.ID, catalog.BySum)
	}
	watched := catalog.MayRunTriggers(c)
	for _, t := range c.Tables {
		t.Watched = t.Captured && watched
	}
	if err := tx.DB.Capture().Install(catalog.CapturedTables(c)); err != nil {
		return err
	}
	if err := trackTables(tx, c); err != nil {
		return err
	}
	return tx.DB.Schema().Mark(c.Tables, provenance.Traced(c))
}

// trackTables has a digest kept of each captured table. One that is left from an earlier site in this database is made anew.
func trackTables(tx *site.Tx, c *catalog.Catalog) error {
	auditor := auditorOf(tx.DB)
	if auditor == nil {
		return nil
	}
	for _, t := range c.Tables {
		if tx.Plan == nil || tx.Plan.Describe(t.ID) == nil {
			if err := auditor.Forget(t.ID); err != nil {
				return err
			}
		}
	}
	return auditor.Track()
}

func recordSupersededTriggers(tx *site.Tx, next *catalog.Catalog) {
	for i := 0; tx.Plan != nil && i < len(next.Tables); i++ {
		if was := tx.Plan.Describe(next.Tables[i].ID); was != nil {
			next.Tables[i].NoteSuperseded(was)
		}
	}
}
