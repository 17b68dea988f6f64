// Package route turns changes into what each peer gets, and appends that to the
// log. Every change is routed once, in log order, whatever the number of peers.
package route

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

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
	capture engine.Capture
	tables  map[change.TableID]*Table
	shares  []*Share
	shareOf map[string]*Share
	// edges holds the articles that follow, each after the one that it follows.
	edges []*article
	// limited holds the peers that have a MAX MESSAGE.
	limited []*catalog.Peer
	// arrangements are worked out when first asked for.
	arrangements map[*Share]catalog.Arrangement
}

// NewPlan compiles a catalog, which must not change afterwards.
func NewPlan(c *catalog.Catalog, db engine.DB, st *store.Store, logger *slog.Logger) (*Plan, error) {
	p := &Plan{catalog: c, store: st, capture: db.Capture(), logger: logger, tables: map[change.TableID]*Table{}, shareOf: map[string]*Share{}}
	p.arrangements = map[*Share]catalog.Arrangement{}
	for _, t := range c.Tables {
		wide := *t
		wide.Columns = slices.Concat(t.Columns, t.Former)
		p.tables[t.ID] = &Table{Table: t, Wide: &wide, plan: p, Rows: db.Rows(t)}
	}
	for _, peer := range c.Peers {
		if peer.MaxMessage > 0 {
			p.limited = append(p.limited, peer)
		}
	}
	p.linkReferences()
	publications := map[string][]*article{}
	for _, publication := range c.Publications {
		articles, err := p.compile(publication)
		if err != nil {
			return nil, fmt.Errorf("publication %s: %w", publication.Name, err)
		}
		publications[publication.Name] = articles
	}
	p.groupRemotes(publications)
	if parent := c.Parent(); parent != nil {
		p.addParent(parent.Name)
	}
	return p, nil
}

// Catalog returns what the plan was made from.
func (p *Plan) Catalog() *catalog.Catalog { return p.catalog }

// Table returns the table with that id, or nil.
func (p *Plan) Table(id change.TableID) *Table { return p.tables[id] }

// Describe is the plan's [message.Tables].
func (p *Plan) Describe(id change.TableID) *catalog.Table {
	if t := p.tables[id]; t != nil {
		return t.Table
	}
	return nil
}

// DescribeSource is like Describe, for what the consolidated site sends: a target's changes are to a table that is not here.
func (p *Plan) DescribeSource(id change.TableID) *catalog.Table {
	if intake := p.catalog.Intake(id); intake != nil {
		return intake.Source
	}
	return p.Describe(id)
}

// DescribeWide is like Describe, with each table's former columns.
func (p *Plan) DescribeWide(id change.TableID) *catalog.Table {
	if t := p.tables[id]; t != nil {
		return t.Wide
	}
	return nil
}

// Share returns the share of the consolidated site, or of a remote that was extracted.
func (p *Plan) Share(peer string) *Share { return p.shareOf[peer] }

// groupRemotes gives one share to all remotes with the same subscriptions and targets, so
// that their blocks are encoded and stored once.
func (p *Plan) groupRemotes(publications map[string][]*article) {
	inForce := map[string][]catalog.Subscription{}
	for _, s := range p.catalog.Subscriptions {
		if s.State != catalog.Created {
			inForce[s.Remote] = append(inForce[s.Remote], s)
		}
	}
	targets := map[string][]*catalog.Target{}
	for _, target := range p.catalog.Targets {
		targets[target.Remote] = append(targets[target.Remote], target)
	}
	alike := map[string]*Share{}
	for _, peer := range p.catalog.Peers {
		if !peer.Extracted || peer.Consolidated {
			continue
		}
		signature := signatureOf(inForce[peer.Name], targets[peer.Name])
		share := alike[signature]
		if share == nil {
			share = p.addShare()
			for _, s := range inForce[peer.Name] {
				share.subscribe(s, publications[s.Publication])
			}
			for _, target := range targets[peer.Name] {
				if v := share.View(target.Table); v != nil {
					v.aim(target)
				}
			}
			alike[signature] = share
		}
		share.peers, p.shareOf[peer.Name] = append(share.peers, peer.Name), share
	}
}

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

// addParent makes the share of the consolidated site: all that came from it.
func (p *Plan) addParent(name string) {
	share := p.addShare()
	share.peers, p.shareOf[name] = []string{name}, share
	for _, t := range p.tables {
		if !t.Inherited {
			continue
		}
		t.up = share.view(t)
		for i, column := range t.Columns {
			t.up.visible[i] = p.catalog.Inherits(column.ID)
		}
		t.up.count()
	}
}
