package catalog

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// Prune takes dropped tables and columns out of the publications, rules and channels that name
// them, and says what became of the publications. What would change which rows or columns a
// remote gets of the rest is left for a person: a table that others follow, a list's last column.
func (c *Catalog) Prune() (sentences []string) {
	gone := func(id change.TableID) bool { return c.TableByID(id).Unfit == Gone }
	for _, p := range c.Publications {
		for before := -1; before != len(p.Articles); {
			articles := slices.Clone(p.Articles)
			before, p.Articles = len(articles), slices.DeleteFunc(p.Articles, func(a Article) bool {
				if !gone(a.Table) || slices.ContainsFunc(articles, func(other Article) bool { return other.Leader() == a.Table }) {
					return false
				}
				if !a.Whole() { // A rebuild may yet put another table in its place.
					p.Dormant = append(p.Dormant, a)
					c.TableByID(a.Table).Dropped = true
				}
				name := c.TableByID(a.Table).Name
				sentences = append(sentences, fmt.Sprintf("Table %s no longer exists, and has left the publication %s.", name, p.Name))
				return true
			})
		}
		for i, a := range p.Articles {
			left := slices.DeleteFunc(slices.Clone(a.Columns), func(id change.ColumnID) bool { return c.TableByID(a.Table).Position(id) < 0 })
			if len(left) > 0 {
				p.Articles[i].Columns = left
			}
		}
	}
	c.Rules = slices.DeleteFunc(c.Rules, func(r Rule) bool {
		return gone(r.Table) || r.Column != 0 && c.TableByID(r.Table).Position(r.Column) < 0
	})
	for _, ch := range c.Channels {
		if !ch.Inherited {
			ch.Tables = slices.DeleteFunc(ch.Tables, gone)
		}
	}
	return sentences
}
