// Package route decides which peer gets which row, and appends that to the log.
//
// A [Plan] is a catalog, compiled. Each table of a publication becomes an article, which puts every row in a partition
// or in none (filter.go, follows.go, join.go). Remotes with the same subscriptions have one [Share], with a [View] of each of its
// tables (share.go). The consolidated site has a share too: all that came from it.
//
// A [LogWriter] routes each change once, in log order, whatever the number of peers. add.go finds the views that had the row
// or have it now, and entry.go says what each is sent. origin.go logs for the peer that the changes came from. Entries are collected
// for each destination (destination.go) and channel (channel.go), and cut into blocks (cutter.go). What several shares have in
// common is collected once (audience.go), and the changes of several peers may share a block (turn.go).
// Where a change will not do, the row is restated: its present value is read at the end of the log, and sent whole (restate.go).
// sweep.go does that for whole tables, and new_columns.go sends the values of columns that remotes have gained.
//
// rights.go and maker.go say what a remote may write beyond its share, and compare.go counts what two plans give each remote.
package route

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/store"
)

// A Plan is a catalog made ready for routing.
type Plan struct {
	catalog *catalog.Catalog
	logger  *slog.Logger
	store   *store.Store
	makers  store.Makers
	capture engine.Capture
	// batcher is nil unless the database is one. inBatch is set during [Plan.Batch], and gathering while that reads ahead.
	batcher            engine.Batcher
	inBatch, gathering bool
	tables             map[change.TableID]*Table
	shares             []*Share
	shareOf            map[string]*Share
	// followers holds the articles that have a FOLLOWS or a join, each after the one that it follows.
	followers []*article
	// failures are those that no exception has been held for yet.
	failures []filterFailure
	// maxMessage holds the MAX MESSAGE of each peer that has one.
	maxMessage map[string]int
	// audiences are worked out when first asked for, since only logging needs them.
	audiences func() []*audience
}

// A Database is the part of an [engine.DB] that routing needs.
type Database interface {
	Rows(*catalog.Table) engine.Rows
	Capture() engine.Capture
}

// NewPlan compiles a catalog, which must not change afterwards.
func NewPlan(c *catalog.Catalog, db Database, st *store.Store, logger *slog.Logger) (*Plan, error) {
	p := &Plan{catalog: c, store: st, capture: db.Capture(), logger: logger}
	p.batcher, _ = db.(engine.Batcher)
	p.tables, p.shareOf = map[change.TableID]*Table{}, map[string]*Share{}
	for _, t := range c.Tables {
		wide := *t
		wide.Columns = slices.Concat(t.Columns, t.Former)
		p.tables[t.ID] = &Table{
			Table: t, Wide: &wide, plan: p, Rows: db.Rows(t), layerColumn: -1,
			RecordsMigrations: t.MigrationName() != nil, hasCopy: c.HasCopy(t.ID), Summed: catalog.UsesMethod(c, t.ID, catalog.BySum),
		}
	}
	p.maxMessage, p.audiences = map[string]int{}, sync.OnceValue(p.findAudiences)
	for _, peer := range c.Peers {
		if peer.MaxMessage > 0 {
			p.maxMessage[peer.Name] = peer.MaxMessage
		}
	}
	if p.makers = st.Makers; len(catalog.StandbysOf(c)) > 0 {
		p.makers = st.Makers.Noting()
	}
	p.linkReferences()
	publications := map[string][]*article{}
	for _, publication := range catalog.PublicationsInForce(c) {
		articles, err := p.compile(publication)
		if err != nil {
			return nil, fmt.Errorf("publication %s: %w", publication.Name, err)
		}
		publications[publication.Name] = articles
	}
	p.addRemotes(publications)
	if c.Restored {
		for _, t := range p.filteredTables() {
			t.watched = true
		}
	}
	if consolidated := c.Parent(); consolidated != nil {
		p.addConsolidated(consolidated.Name)
	}
	return p, nil
}

// Catalog returns what the plan was made from.
func (p *Plan) Catalog() *catalog.Catalog { return p.catalog }

// Table returns the table with that id, or nil.
func (p *Plan) Table(id change.TableID) *Table { return p.tables[id] }

// Describe returns the catalog's description of a table, or nil. It is the plan's [message.Tables].
func (p *Plan) Describe(id change.TableID) *catalog.Table {
	if t := p.tables[id]; t != nil {
		return t.Table
	}
	return nil
}

// DescribeSource is like Describe, but for a target it returns the consolidated site's table, which its changes are to.
func (p *Plan) DescribeSource(id change.TableID) *catalog.Table {
	if local := p.catalog.LocalTarget(id); local != nil {
		return local.Source
	}
	return p.Describe(id)
}

// DescribeAbove describes tables for decoding what the consolidated site sends. It is like
// DescribeSource, but includes the columns that only this site's migration has dropped so far.
func (p *Plan) DescribeAbove(id change.TableID) *catalog.Table {
	if t := p.tables[id]; t != nil && t.Ahead && p.catalog.LocalTarget(id) == nil {
		return t.Wide
	}
	return p.DescribeSource(id)
}

// DescribeWide describes tables for decoding what a remote sends. It is like Describe, but includes dropped columns.
func (p *Plan) DescribeWide(id change.TableID) *catalog.Table {
	if t := p.tables[id]; t != nil {
		return t.Wide
	}
	return nil
}

// Share returns the share of the consolidated site, or of a remote that was extracted.
func (p *Plan) Share(peer string) *Share { return p.shareOf[peer] }

// addRemotes gives one share to all remotes with the same subscriptions and targets, so
// that their blocks are encoded and stored once.
func (p *Plan) addRemotes(publications map[string][]*article) {
	inForce := catalog.SubscriptionsInForce(p.catalog)
	targets := map[string][]*catalog.Target{}
	for _, target := range p.catalog.Targets {
		targets[target.Remote] = append(targets[target.Remote], target)
	}
	alike := map[string]*Share{}
	for _, peer := range p.catalog.Peers {
		if !peer.Extracted || peer.Consolidated {
			continue
		}
		signature, withheld := signatureOf(inForce[peer.Name], targets[peer.Name]), catalog.Withheld(p.catalog, peer)
		signature += strconv.FormatBool(peer.Computed) + strconv.FormatBool(withheld != nil) + strconv.FormatBool(takesNames(peer))
		signature += strconv.FormatBool(peer.Upgraded)
		isWithheld := func(a *article) bool { return slices.Contains(withheld, a.table.Table) }
		share := alike[signature]
		if share == nil {
			share = p.addShare()
			share.named, share.standby, share.upgraded = takesNames(peer), peer.Standby, peer.Upgraded
			for _, s := range inForce[peer.Name] {
				share.subscribe(s, slices.DeleteFunc(slices.Clone(publications[s.Publication]), isWithheld))
			}
			for _, v := range share.views {
				v.chooseComputed(peer.Computed)
			}
			for _, target := range targets[peer.Name] {
				if v := share.View(target.Table); v != nil {
					v.setTarget(target)
				}
			}
			share.hideLayers(p.catalog)
			alike[signature] = share
		}
		share.peers, p.shareOf[peer.Name] = append(share.peers, peer.Name), share
	}
}

// takesNames reports whether a peer reads names, and could bring a change back.
func takesNames(peer *catalog.Peer) bool { return peer.Upgraded && peer.KeepDays == 0 }

func signatureOf(subscriptions []catalog.Subscription, targets []*catalog.Target) string {
	var parts []string
	for _, target := range targets {
		parts = append(parts, target.Signature())
	}
	for _, s := range subscriptions {
		part := fmt.Sprintf("%q %s", s.Publication, s.State)
		if s.Value != nil {
			part += fmt.Sprintf(" %q", *s.Value)
		}
		parts = append(parts, part)
	}
	slices.Sort(parts)
	return strings.Join(parts, ",")
}

func (p *Plan) addShare() *Share {
	share := &Share{index: len(p.shares), views: map[change.TableID]*View{}}
	p.shares = append(p.shares, share)
	return share
}

// addConsolidated makes the share of the consolidated site: all that came from it.
func (p *Plan) addConsolidated(name string) {
	share := p.addShare()
	share.peers, share.upward, p.shareOf[name] = []string{name}, true, share
	share.named = takesNames(p.catalog.Parent())
	for _, t := range p.tables {
		if t.Inherited {
			t.consolidatedView, t.layerColumn = share.addView(t), catalog.LayerColumn(p.catalog, t.Table)
			t.consolidatedView.setVisible(func(i int) bool { return p.catalog.Inherits(t.Columns[i].ID) })
		}
	}
}
