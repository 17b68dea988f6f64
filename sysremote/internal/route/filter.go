package route

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// An article is one table's part in one publication, with its clauses compiled.
type article struct {
	declared catalog.Article
	table    *Table
	where    func(change.Row) (bool, error)
	labeller engine.Labeller
	// follows is the article that this one FOLLOWS, by the foreign key via. edge is that clause's number in the store.
	// With a join, via leads from either table to the other.
	follows *article
	// join is that of the article's SUBSCRIBE BY, or of the one that it follows. The store's record of its rows is then like that of followers.
	join      *join
	via       *Reference
	edge      int
	followers []*article
	// subscribers holds, for each label, the views of the started subscriptions to it.
	subscribers map[string][]*View
	// routed is the same, but one view stands for all of an audience.
	routed map[string][]*View
	// warned is set once a person has been told of a row on which a clause fails.
	warned bool
}

// A partition is where an article puts a row: nowhere, or under a label. The label is the value of the
// SUBSCRIBE BY of the article, or of the one that it follows. Without such a clause it is empty.
// Under a join it names the values that are joined, and the joining rows with those values say who gets the row.
type partition struct {
	label     string
	published bool
}

func (p *Plan) compile(publication *catalog.Publication) ([]*article, error) {
	var articles []*article
	for _, declared := range p.catalog.Articles(publication) {
		a := &article{declared: declared, table: p.tables[declared.Table], subscribers: map[string][]*View{}}
		if a.table == nil {
			return nil, fmt.Errorf("its table number %d is gone", declared.Table)
		}
		if err := a.compileExpressions(); err != nil {
			return nil, fmt.Errorf("table %s: %w", a.table.Name, err)
		}
		articles, a.table.articles = append(articles, a), append(a.table.articles, a)
		a.table.uploaded = a.table.uploaded || declared.UploadOnly
	}
	for _, a := range articles {
		if a.declared.Joins != 0 {
			if err := p.attachJoin(a); err != nil {
				return nil, fmt.Errorf("table %s: %w", a.table.Name, err)
			}
		}
		if a.declared.Follows == 0 {
			if err := p.attachFollowers(a, articles); err != nil {
				return nil, err
			}
		}
	}
	return articles, nil
}

func (a *article) compileExpressions() (err error) {
	if a.declared.Where != "" {
		if a.where, err = a.table.Rows.Condition(a.declared.Where); err != nil {
			return err
		}
	}
	if a.declared.SubscribeBy != "" {
		a.labeller, err = a.table.Rows.Label(a.declared.SubscribeBy)
	}
	return err
}

// labelOf returns the label of the rows that a subscription with this value gets.
func (a *article) labelOf(value *string) string {
	for a.follows != nil {
		a = a.follows
	}
	if a.labeller == nil || value == nil {
		return ""
	}
	return a.labeller.Value(*value)
}

// partitionOf returns a whole row's partition as of the end of the log. row may be nil.
func (a *article) partitionOf(row change.Row) (at partition, err error) {
	if at.published, err = a.passesWhere(row); !at.published {
		return at, err
	}
	switch {
	case a.follows != nil:
		at.label, at.published, err = a.table.plan.store.Followers.Label(a.parentKey(a.parentOf(row)))
	case a.join != nil:
		at.label = a.parentOf(row)
		at.published = at.label != ""
	case a.labeller != nil:
		if at.label, at.published, err = a.labeller.Row(row); err != nil {
			err = a.tolerate(err, "SUBSCRIBE BY "+a.declared.SubscribeBy, row)
		}
	}
	return at, err
}

// passesWhere reports whether there is a row, and the article's own WHERE lets it through.
func (a *article) passesWhere(row change.Row) (bool, error) {
	if row == nil || a.where == nil {
		return row != nil, nil
	}
	passes, err := a.where(row)
	if err != nil {
		return false, a.tolerate(err, "WHERE "+a.declared.Where, row)
	}
	return passes, nil
}

// viewsOf returns the views that are sent the rows of a partition.
func (a *article) viewsOf(at partition) ([]*View, error) { return a.viewsAmong(a.subscribers, at) }

func (a *article) viewsAmong(byLabel map[string][]*View, at partition) (views []*View, err error) {
	if !at.published {
		return nil, nil
	} else if a.join == nil {
		return byLabel[at.label], nil
	}
	err = a.join.eachLabel(at.label, func(label string) { views = append(views, byLabel[label]...) })
	return views, err
}

// gives reports whether the subscriptions with a label have the rows of a partition.
func (a *article) gives(at partition, label string) (bool, error) {
	if !at.published || a.join == nil {
		return at.published && at.label == label, nil
	}
	return a.join.has(at.label, label)
}

// publishes reports whether the column list holds a column.
func (a *article) publishes(column int) bool {
	c := &a.table.Columns[column]
	return len(a.declared.Columns) == 0 || c.Computed || slices.Contains(a.declared.Columns, c.ID)
}

// filterText spells out all that decides the partition of a row. Digests of it are stored, so it must not change.
func (a *article) filterText() string {
	if a == nil {
		return ""
	}
	d := a.declared
	text := fmt.Sprintf(" %d %q %q %v%s", d.Table, d.Where, d.SubscribeBy, d.Via, a.follows.filterText())
	if d.To != nil {
		text += fmt.Sprintf(" to %d %v %d %v", d.Joins, d.To, d.Selects, a.via.From == a.table)
	}
	return text
}
