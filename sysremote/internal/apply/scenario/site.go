package scenario

import (
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A tree is the sites of one scenario, each after its consolidated site.
type tree struct {
	t      *testing.T
	runner Runner
	sites  []*Site
}

func newTree(t *testing.T, r Runner) *tree {
	tree := &tree{t: t, runner: r}
	hq := tree.newSite("hq")
	tree.must(hq.transact(func() error {
		if err := hq.Store.Create(); err != nil {
			return err
		}
		return hq.SetCatalog(&catalog.Catalog{Site: "hq", Address: "hq", Publications: everything()})
	}))
	return tree
}

func everything() []*catalog.Publication {
	return []*catalog.Publication{{Name: catalog.Everything, All: true}}
}

func (tree *tree) must(err error) {
	if err != nil {
		tree.t.Helper()
		tree.t.Fatal(err)
	}
}

func (tree *tree) site(name string) *Site {
	at := slices.IndexFunc(tree.sites, func(s *Site) bool { return s.Name == name })
	if at < 0 {
		tree.t.Fatalf("there is no site %q", name)
	}
	return tree.sites[at]
}

// A Site is one database of a scenario. Its log has always caught up with its tables.
type Site struct {
	Name  string
	DB    engine.DB
	Store *store.Store
	Plan  *route.Plan

	tree *tree
	app  *sql.DB
	// now is the site's clock, which moves only when the scenario sets it.
	now time.Time
	// output is what the present command has printed.
	output *strings.Builder
	// dangling has been told of every change that the site applied.
	dangling apply.DanglingCheck
	// picking is set while inserted ids count as picked, and picks counts the ids that the site has picked for its remotes' rows.
	picking bool
	picks   int64
}

func (tree *tree) newSite(name string) *Site {
	path := filepath.Join(tree.t.TempDir(), name+".db")
	db, err := tree.runner.Create(path)
	tree.must(err)
	tree.t.Cleanup(func() { tree.must(db.Close()) })
	app, err := sql.Open(tree.runner.Driver, path)
	tree.must(err)
	app.SetMaxOpenConns(1) // A PRAGMA then holds for the rest of the scenario.
	tree.t.Cleanup(func() { tree.must(app.Close()) })
	s := &Site{Name: name, DB: db, Store: store.New(db), tree: tree, app: app, now: time.Unix(1, 0), output: new(strings.Builder)}
	tree.sites = append(tree.sites, s)
	return s
}

// AtParent runs work in a transaction of the site's consolidated site.
func (s *Site) AtParent(work func(*Site) error) error {
	parent := s.tree.site(s.Plan.Catalog().Parent().Name)
	return parent.transact(func() error { return work(parent) })
}

// Printf adds a line to the output of the present command.
func (s *Site) Printf(format string, args ...any) { fmt.Fprintf(s.output, format+"\n", args...) }

// run runs a command or the application's SQL, and returns what that printed.
func (s *Site) run(text string) string {
	s.output.Reset()
	name, argument, _ := strings.Cut(text, " ")
	command := s.tree.runner.Commands[name]
	if command == nil {
		command = Commands[name]
	}
	var err error
	switch {
	case command != nil:
		err = s.transact(func() error { return command(s, argument) })
	case name == "sync":
		err = s.tree.sync()
	case name == "SELECT":
		err = s.transact(func() error { return s.query(text) })
	default:
		err = s.write(text)
	}
	if err != nil {
		s.Printf("error: %v", err)
	}
	return s.output.String()
}

func (s *Site) transact(work func() error) error {
	s.tree.must(s.DB.Begin())
	if err := work(); err != nil {
		s.tree.must(s.DB.Rollback())
		return err
	}
	return s.DB.Commit()
}

func (s *Site) query(text string) error {
	return s.DB.Query(text, nil, func(row change.Row) error {
		var values []string
		for _, v := range row {
			values = append(values, v.String())
		}
		s.Printf("%s", strings.Join(values, ", "))
		return nil
	})
}

// write runs the application's SQL and logs it as one transaction. SQL that changes the schema must write no rows.
func (s *Site) write(text string) error {
	before, err := s.fingerprint()
	if err != nil {
		return err
	}
	if _, err := s.app.Exec(text); err != nil {
		return err
	}
	after, err := s.fingerprint()
	if err != nil {
		return err
	}
	if before != after {
		return s.transact(func() error { return s.SetCatalog(s.Plan.Catalog().Clone()) })
	}
	return s.transact(func() error { return s.Session("", s.logCaptured) })
}

func (s *Site) fingerprint() (fingerprint string, err error) {
	err = s.transact(func() error {
		fingerprint, err = s.DB.Schema().Fingerprint()
		return err
	})
	return fingerprint, err
}

func (s *Site) logCaptured(session *apply.Session) error {
	_, _, err := s.DB.Capture().Read(0, func(c *change.Change) (bool, error) {
		if c.Op == change.Commit && c.Flags&change.Atomic != 0 {
			return true, session.Log.Commit(true)
		} else if c.Op == change.Commit {
			return true, nil
		}
		if s.picking && c.Op == change.Insert {
			c.Flags |= change.Picked
		}
		if c.Time != 0 {
			c.Time = s.now.UnixMilli()
		}
		return true, session.Log.Add(c)
	})
	if err != nil {
		return err
	}
	return s.DB.Capture().Clear()
}

// Session runs work with a log whose origin is a peer, or "" for the site's own writes, and closes the log.
func (s *Site) Session(origin string, work func(*apply.Session) error) error {
	session, err := s.openSession(origin)
	if err != nil {
		return err
	}
	if err := work(session); err != nil {
		return err
	}
	return session.Log.Close()
}

func (s *Site) openSession(origin string) (*apply.Session, error) {
	const messageLimit = 1 << 20
	log, err := s.Plan.Open(origin, messageLimit, s.now)
	return &apply.Session{DB: s.DB, Store: s.Store, Plan: s.Plan, Log: log, Now: s.now, Dangling: &s.dangling, PickID: s.pickID}, err
}

// SetCatalog brings a catalog's tables up to date by their names, and makes it the site's. No peer is told.
func (s *Site) SetCatalog(c *catalog.Catalog) error {
	described, err := s.DB.Schema().Describe()
	if err != nil {
		return err
	}
	var present []*catalog.Table
	for _, t := range described {
		present = append(present, c.Adopt(t))
	}
	for _, t := range c.Tables {
		if !slices.Contains(present, t) {
			t.Drop()
		}
		t.Captured, t.GlobalKeys = t.Unfit == "", t.AutoKey
		t.Timed = slices.ContainsFunc(c.Rules, func(r catalog.Rule) bool { return r.Table == t.ID && r.Method == catalog.ByLatest })
	}
	if err := s.DB.Capture().Install(present); err != nil {
		return err
	}
	if s.Plan, err = route.NewPlan(c, s.DB, s.Store, slog.New(slog.NewTextHandler(s.output, withoutTime))); err != nil {
		return err
	}
	if err := s.Plan.RebuildFollowers(); err != nil {
		return err
	}
	return s.openStreams()
}

var withoutTime = &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}}

// openStreams gives each peer a row of SYSREMOTEUSER for each of its channels.
func (s *Site) openStreams() error {
	known, err := s.Store.Peers.All()
	for _, peer := range s.Plan.Catalog().Peers {
		for _, channel := range s.Plan.Arrangement(peer.Name).ChannelNames() {
			stream := store.Stream{Peer: peer.Name, Channel: channel}
			if err == nil && !slices.ContainsFunc(known, func(u *store.StreamState) bool { return u.Stream == stream }) {
				err = s.Store.Peers.Set(&store.StreamState{Stream: stream})
			}
		}
	}
	return err
}

// extract makes a new site that holds a remote's share. A remote that was never granted gets everything.
func (s *Site) extract(name string) error {
	c := s.Plan.Catalog().Clone()
	if c.Peer(name) == nil {
		c.Peers = append(c.Peers, &catalog.Peer{Name: name, Address: name})
		c.Subscriptions = append(c.Subscriptions, catalog.Subscription{Remote: name, Publication: catalog.Everything})
	}
	c.Peer(name).Extracted = true
	for i, subscription := range c.Subscriptions {
		if subscription.Remote == name {
			c.Subscriptions[i].State = catalog.Started
		}
	}
	if err := s.SetCatalog(c); err != nil {
		return err
	}
	remote := s.tree.newSite(name)
	return remote.transact(func() error { return remote.load(s) })
}

// load fills a new site from its consolidated site.
func (s *Site) load(from *Site) error {
	views := slices.DeleteFunc(from.Plan.Share(s.Name).Views(), func(v *route.View) bool { return v.Target != nil })
	var tables []*catalog.Table
	for _, v := range views {
		t := v.Table.Narrowed(v.Visible)
		for _, r := range v.Table.References {
			if key, ok := v.Table.NarrowedKey(r.Key, t); ok && !r.Implied && from.Plan.Share(s.Name).View(r.To.ID) != nil {
				key.Partial = key.Partial || !from.Plan.Share(s.Name).View(r.To.ID).Unfiltered() && !v.HasParents(r)
				t.ForeignKeys = append(t.ForeignKeys, key)
			}
		}
		tables = append(tables, t)
	}
	dump, err := from.DB.Schema().Export(tables)
	if err != nil {
		return err
	}
	if _, err := s.DB.Schema().Build(dump, s.Store.Create); err != nil {
		return err
	}
	c := &catalog.Catalog{
		Site: s.Name, Address: s.Name, Depth: from.Plan.Catalog().Depth + 1, Publications: everything(),
		Peers: []*catalog.Peer{{Name: from.Name, Address: from.Name, Consolidated: true, Extracted: true}},
		Rules: from.Plan.Catalog().Rules,
	}
	for _, pair := range c.Pair(tables, nil, false) {
		c.Inherit(pair)
	}
	c.InheritArrangement(from.Plan.Arrangement(s.Name))
	if err := s.SetCatalog(c); err != nil {
		return err
	}
	for _, v := range views {
		t := s.Plan.Table(v.Table.ID)
		err := v.ScanShare(func(row change.Row) error {
			_, err := t.Rows.Insert(t.Lay(v.Table.Table, row))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
