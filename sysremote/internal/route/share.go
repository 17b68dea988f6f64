package route

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// A Share is the tables, columns and rows that some peers have.
type Share struct {
	// index is its position in the plan's shares.
	index int
	peers []string
	// upward is set for the consolidated site's share.
	upward bool
	// standby is set for that of standbys.
	standby bool
	// named is set if its peers are told the names of the changes that are passed on to them.
	named bool
	// upgraded is set if they read a block of several segments.
	upgraded bool
	// cohort is nil unless it is in some audience.
	cohort *cohort
	views  map[change.TableID]*View
	// uploads is set if any of them is UPLOAD ONLY.
	uploads bool
	// arrangement is worked out when first asked for.
	arrangement *catalog.Arrangement
}

// A View is a share's part of one table.
type View struct {
	Table *Table
	// Target is set if the peers store the table as something other than a copy. Changes then only go down.
	Target  *catalog.Target
	share   *Share
	visible []bool
	// columns lists the positions that are visible.
	columns []int
	// The view has the rows and the columns of all its subscriptions.
	subscriptions []subscription
	hidden        hiddenLayers
	// uploadOnly is set if any of them says so. Statements see to it that all then do.
	uploadOnly bool
	// lastFound is the row that FindOneForRemote last had to scan for.
	lastFound change.Row
	// audience is set if other shares have the same view.
	audience *audience
	// While a change is routed: whether the view had the row, and has it now.
	hadRow, hasRow bool
}

// A subscription is to the rows of one article that have one label.
type subscription struct {
	article *article
	label   string
	stopped bool
}

// addView returns the share's view of a table, which starts without rows or columns.
func (s *Share) addView(t *Table) *View {
	if s.views[t.ID] == nil {
		s.views[t.ID] = &View{Table: t, share: s, visible: make([]bool, len(t.Columns))}
	}
	return s.views[t.ID]
}

func (s *Share) subscribe(declared catalog.Subscription, articles []*article) {
	for _, a := range articles {
		v, label, stopped := s.addView(a.table), a.labelOf(declared.Value), declared.State == catalog.Stopped
		v.subscriptions = append(v.subscriptions, subscription{article: a, label: label, stopped: stopped})
		v.setVisible(func(i int) bool { return v.visible[i] || a.publishes(i) })
		if a.declared.UploadOnly {
			v.stopSending()
		}
		if a.table.subscribed = true; !stopped && !v.uploadOnly && !slices.Contains(a.subscribers[label], v) {
			a.subscribers[label] = append(a.subscribers[label], v)
		}
	}
}

// stopSending makes the view UPLOAD ONLY. ALL TABLES of another subscription may have come to take the table in.
func (v *View) stopSending() {
	v.uploadOnly, v.share.uploads = true, true
	for _, s := range v.subscriptions {
		s.article.subscribers[s.label] = slices.DeleteFunc(s.article.subscribers[s.label], func(other *View) bool { return other == v })
	}
}

// UploadsOnly reports whether the share has a table UPLOAD ONLY. s may be nil.
func (s *Share) UploadsOnly(id change.TableID) bool {
	return s != nil && s.uploads && s.views[id] != nil && s.views[id].uploadOnly
}

// UploadOnly reports whether the view has no rows, and the remote has those that it has made. Nothing is ever logged for it.
func (v *View) UploadOnly() bool { return v.uploadOnly }

// chooseComputed leaves the view a generated column only if it is wanted, and all that it is made of is visible.
func (v *View) chooseComputed(wanted bool) {
	t := v.Table
	hidden := func(name string) bool { return t.Column(name) < 0 || !v.visible[t.Column(name)] }
	v.setVisible(func(i int) bool {
		c := t.Columns[i]
		return v.visible[i] && (!c.Computed || wanted && !slices.ContainsFunc(t.Computation(c.Name).Sources, hidden))
	})
}

// setTarget makes the view a target's, with only the key and the columns that it uses.
func (v *View) setTarget(target *catalog.Target) {
	v.Target = target
	v.setVisible(func(i int) bool {
		return v.visible[i] && !v.Table.Columns[i].Computed && (target.Uses(v.Table.Columns[i].ID) || slices.Contains(v.Table.Key, i))
	})
}

func (v *View) setVisible(visible func(column int) bool) {
	v.columns = v.columns[:0]
	for i := range v.visible {
		if v.visible[i] = visible(i); v.visible[i] {
			v.columns = append(v.columns, i)
		}
	}
}

// View returns the share's part of a table, or nil if it has none.
func (s *Share) View(id change.TableID) *View { return s.views[id] }

// Views returns the share's tables, by id.
func (s *Share) Views() []*View {
	return slices.SortedFunc(maps.Values(s.views), func(a, b *View) int { return cmp.Compare(a.Table.ID, b.Table.ID) })
}

// ParentsFirst returns the share's tables, each after those that it refers to, as far as cycles allow.
func (s *Share) ParentsFirst() (ordered []*View) {
	visited := map[*View]bool{}
	var visit func(*View)
	visit = func(v *View) {
		if v == nil || visited[v] {
			return
		}
		visited[v] = true
		for _, r := range v.Table.References {
			visit(s.View(r.To.ID))
		}
		ordered = append(ordered, v)
	}
	for _, v := range s.Views() {
		visit(v)
	}
	return ordered
}

// Visible reports whether the view has a column.
func (v *View) Visible(column int) bool { return v.visible[column] }

// ColumnsBeyond returns the positions of the columns that another state of the view lacks.
func (v *View) ColumnsBeyond(other *View) []int {
	return slices.DeleteFunc(slices.Clone(v.columns), func(i int) bool {
		c := v.Table.Columns[i]
		return slices.ContainsFunc(other.columns, func(at int) bool {
			known := other.Table.Columns[at]
			return known.ID == c.ID || known.ID == c.Was || known.Was == c.ID
		})
	})
}

// Project leaves out the columns that the view lacks. It may return row itself.
func (v *View) Project(row change.Row) change.Row {
	if !v.Narrow() || row == nil {
		return row
	}
	return row.Only(v.columns)
}

// MatchesColumns reports whether a row has exactly the view's columns. One that a remote
// wrote before it heard of a change to its share may not.
func (v *View) MatchesColumns(row change.Row) bool {
	return slices.EqualFunc(row, v.visible, func(value change.Value, visible bool) bool { return value.Present() == visible })
}

// Unfiltered reports whether the view has every row.
func (v *View) Unfiltered() bool {
	return v.hidden.names == nil && !v.uploadOnly &&
		slices.ContainsFunc(v.subscriptions, func(s subscription) bool { return !s.article.declared.Filtered() })
}

// Narrow reports whether the view lacks a column.
func (v *View) Narrow() bool { return len(v.columns) < len(v.visible) }

// Whole reports whether the view has every row and every column.
func (v *View) Whole() bool { return !v.Narrow() && v.Unfiltered() }

// Follows reports whether every row of the view is there because of the row that it refers to by this foreign key.
// An implied one stands for what an article says, so for that it is enough that the view has the article.
func (v *View) Follows(r *Reference) bool {
	if r.Implied {
		return slices.ContainsFunc(v.subscriptions, func(s subscription) bool { return s.article.via == r })
	}
	return !slices.ContainsFunc(v.subscriptions, func(s subscription) bool { return s.article.via != r })
}

// HasParents reports whether the share has the row that each of the view's refers to.
func (v *View) HasParents(r *Reference) bool {
	return v.Follows(r) && !v.uploadOnly && !slices.ContainsFunc(v.subscriptions, func(s subscription) bool { return s.article.follows == nil })
}

// AllowsHandover reports whether a remote may move any of the view's rows out of it.
func (v *View) AllowsHandover() bool {
	return slices.ContainsFunc(v.subscriptions, func(s subscription) bool { return s.article.declared.Handover })
}

// ReadOnly reports whether no row of the view may be written.
func (v *View) ReadOnly() bool {
	return v.Target != nil || !slices.ContainsFunc(v.subscriptions, func(s subscription) bool { return !s.article.declared.ReadOnly })
}

// Stopped reports whether any subscription of the view is stopped.
func (v *View) Stopped() bool {
	return slices.ContainsFunc(v.subscriptions, func(s subscription) bool { return s.stopped })
}

// Contains reports whether a whole row is in the share, as of the end of the log.
func (v *View) Contains(row change.Row) (bool, error) {
	return v.containsThrough(row, func(*article) bool { return !v.uploadOnly })
}

// MayWrite reports whether a whole row is in the share through an article that is
// not READ ONLY, and that has the columns present in set.
func (v *View) MayWrite(row, set change.Row) (bool, error) {
	return v.containsThrough(row, func(a *article) bool { return v.lets(a, set) })
}

// lets reports whether one of the view's articles lets a remote write the columns present in set.
func (v *View) lets(a *article, set change.Row) bool {
	for i, value := range set {
		if value.Present() && !a.publishes(i) {
			return false
		}
	}
	return !a.declared.ReadOnly && v.Target == nil
}

func (v *View) containsThrough(row change.Row, eligible func(*article) bool) (bool, error) {
	if row != nil && v.hidden.has(row) {
		return false, nil
	}
	for _, s := range v.subscriptions {
		if !eligible(s.article) {
			continue
		}
		at, err := s.article.partitionOf(row)
		if err != nil {
			return false, err
		}
		if given, err := s.article.gives(at, s.label); given || err != nil {
			return given, err
		}
	}
	return false, nil
}

// FindForRemote finds the row that a remote means by an identity, in the share or not. If the
// identity lacks both a key and some columns, rows outside the share may look the same, and are passed over.
func (v *View) FindForRemote(identity change.Row) (row change.Row, count int64, err error) {
	if v.needsNoSearch(identity) {
		return v.Table.Rows.Find(identity)
	}
	err = v.Table.Rows.Scan(func(candidate change.Row) error {
		if !candidate.Matches(identity) {
			return nil
		}
		contained, err := v.Contains(candidate)
		if contained {
			row, count = slices.Clone(candidate), count+1
		}
		return err
	})
	return row, count, err
}

// FindOneForRemote is [View.FindForRemote] without the count.
func (v *View) FindOneForRemote(identity change.Row) (change.Row, error) {
	row, err := v.Table.Rows.FindOne(identity)
	if row == nil || v.needsNoSearch(identity) {
		return row, err
	}
	if contained, err := v.Contains(row); contained || err != nil {
		return row, err
	}
	// The next change is often to a row that equals the last in the columns which the view lacks.
	if v.lastFound != nil {
		if row, err = v.Table.Rows.FindOne(v.lastFound.With(identity)); err != nil {
			return nil, err
		}
		if contained, err := v.Contains(row); contained || err != nil {
			return row, err
		}
	}
	row, _, err = v.FindForRemote(identity)
	v.lastFound = row
	return row, err
}

func (v *View) needsNoSearch(identity change.Row) bool {
	return v.Table.Keyed(identity) || !v.Narrow() || v.Unfiltered() || v.uploadOnly
}

// Shared finds a row among those of the share. The log must have caught up with the tables.
func (v *View) Shared(identity change.Row) (row change.Row, count int64, err error) {
	// Only where several rows look the same must each be tried, which takes a scan.
	if row, count, err = v.Table.Rows.Find(identity); count > 1 && v.Narrow() {
		row, count, err = v.FindForRemote(identity)
	}
	if row == nil {
		return nil, 0, err
	}
	if contained, err := v.Contains(row); !contained {
		return nil, 0, err
	}
	return row, count, nil
}

// ScanShare calls each for every row of the view, without the columns that it lacks.
// The log must have caught up with the tables.
func (v *View) ScanShare(each func(change.Row) error) error {
	if v.uploadOnly {
		return nil
	}
	all := v.Unfiltered()
	return v.Table.Rows.Scan(func(row change.Row) error {
		if !all {
			if contained, err := v.Contains(row); !contained {
				return err
			}
		}
		return each(v.Project(row))
	})
}

// Digest sums up which rows and columns the view has, and how they are stored. It changes whenever those may have.
func (v *View) Digest() store.SentTable {
	sent := store.SentTable{Target: v.Target != nil, Layers: v.hidden.digest(), UploadOnly: v.uploadOnly}
	for _, s := range v.subscriptions {
		if s.stopped {
			sent.Stopped = append(sent.Stopped, s.digest())
		}
	}
	parts := []string{v.Filter(), v.Target.Signature()}
	for _, i := range v.columns {
		parts = append(parts, fmt.Sprint(v.Table.Columns[i].ID))
	}
	sent.Share = digest(strings.Join(parts, ","))
	return sent
}

// Filter returns a digest of which rows the view has.
func (v *View) Filter() string {
	if v.uploadOnly {
		return digest("upload only")
	}
	var parts []string
	for _, s := range v.subscriptions {
		parts = append(parts, s.digest())
	}
	slices.Sort(parts)
	return digest(strings.Join(slices.Compact(parts), ","))
}

func (s subscription) digest() string {
	return digest(fmt.Sprintf("%q%s", s.label, s.article.filterText()))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}
