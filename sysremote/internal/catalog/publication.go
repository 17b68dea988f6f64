package catalog

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// Everything is the publication that init makes, and that every remote starts with.
const Everything = "everything"

// A Publication is a set of tables, columns and rows.
type Publication struct {
	Name     string    `json:"name"`
	Articles []Article `json:"articles,omitempty"`
	// All adds, whole, each fit table that no article names and no pattern of Except matches, unless it may hold
	// rows that are kept back: see [Catalog.Doubts].
	All    bool     `json:"all,omitempty"`
	Except []string `json:"except,omitempty"`
	// Dormant are the filters and column lists of dropped tables. A rebuild may yet put another table in the place of one.
	Dormant []Article `json:"dormant,omitempty"`
}

// An Article is one table's part in a publication.
type Article struct {
	Table change.TableID `json:"table"`
	// Columns is the column list, which holds the key. It is empty for all columns.
	Columns []change.ColumnID `json:"columns,omitempty"`
	// Where and SubscribeBy are expressions in the database's own SQL, or empty.
	// SubscribeBy may be a column's name, bare or quoted.
	Where       string `json:"where,omitempty"`
	SubscribeBy string `json:"subscribe_by,omitempty"`
	// Follows is a table of the same publication, or 0. Via names the columns of
	// the foreign key that leads there. No chain of Follows is a circle.
	Follows change.TableID    `json:"follows,omitempty"`
	Via     []change.ColumnID `json:"via,omitempty"`
	// Joins is the table of a SUBSCRIBE BY (SELECT ...), or 0, and Selects the column of it that is selected.
	// It need not be published.
	Joins   change.TableID  `json:"joins,omitempty"`
	Selects change.ColumnID `json:"selects,omitempty"`
	// To names the columns of the [Article.Leader] that equal those of Via, one by one. It is empty if a declared foreign key says so.
	To       []change.ColumnID `json:"to,omitempty"`
	ReadOnly bool              `json:"read_only,omitempty"`
	// Handover lets a remote update a row so that it leaves its share.
	Handover bool `json:"handover,omitempty"`
	// UploadOnly articles give a remote no rows, and take those that it makes.
	UploadOnly bool `json:"upload_only,omitempty"`
}

// Leader returns the other table whose rows decide who gets the article's, or 0.
func (a Article) Leader() change.TableID { return cmp.Or(a.Follows, a.Joins) }

// TakesValue reports whether the article has a SUBSCRIBE BY of either form.
func (a Article) TakesValue() bool { return a.SubscribeBy != "" || a.Joins != 0 }

// Reads returns the tables that routing the article's rows needs.
func (a Article) Reads() []change.TableID {
	if a.Joins != 0 {
		return []change.TableID{a.Table, a.Joins}
	}
	return []change.TableID{a.Table}
}

// ReplaceLeader has the article go by another table, whose columns have the ids that column gives.
func (a *Article) ReplaceLeader(by change.TableID, column func(change.ColumnID) change.ColumnID) {
	if a.Joins != 0 {
		a.Joins, a.Selects = by, column(a.Selects)
	} else {
		a.Follows = by
	}
	a.To = slices.Clone(a.To)
	for i, id := range a.To {
		a.To[i] = column(id)
	}
}

// TravelsWithLeader reports whether the article's changes must be applied together with those of its leader.
// A joining table that no publication has does not travel at all.
func TravelsWithLeader(c *Catalog, a Article) bool {
	joining := c.TableByID(a.Joins)
	return a.Follows != 0 || joining != nil && slices.ContainsFunc(c.Publications, func(p *Publication) bool {
		return p.Names(joining) || p.covers(joining)
	})
}

// A Subscription makes a remote get the rows of a publication.
type Subscription struct {
	// Remote and Publication are spelt as the Peer and the Publication are.
	Remote      string `json:"remote"`
	Publication string `json:"publication"`
	// Value picks the rows of SUBSCRIBE BY articles. It is nil if there are none.
	Value *string `json:"value,omitempty"`
	State State   `json:"state,omitempty"`
}

// State says how far a subscription is in force.
type State string

const (
	// Created subscriptions have no effect until extraction or a statement starts them.
	Created State = ""
	// Started subscriptions are sent changes.
	Started State = "started"
	// Stopped subscriptions are sent none, but the remote keeps their rows and may write them.
	Stopped State = "stopped"
)

// Articles returns p's articles, with one for each table that ALL TABLES takes in.
func (c *Catalog) Articles(p *Publication) []Article {
	articles := slices.Clone(p.Articles)
	if !p.All {
		return articles
	}
	for _, t := range c.Tables {
		if t.Unfit == "" && p.covers(t) && !p.Names(t) && c.Doubts(p, t) == nil {
			articles = append(articles, Article{Table: t.ID})
		}
	}
	return articles
}
