package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
)

// An Obstacle is a change of schema that cannot be replicated. It stops every peer.
// Writes go on being captured, so undoing the change loses nothing.
type Obstacle struct {
	Cause, Remedy string
	// Edit is the part of the remedy that leaves the schema as it is, if there is one.
	Edit string
}

func (o *Obstacle) Error() string { return o.Cause + ". To mend it, " + o.Remedy }

// Stop returns the obstacle as the reason why a peer is stopped.
func (o *Obstacle) Stop(peer string) *site.StoppedError {
	return &site.StoppedError{Peer: peer, Cause: o.Cause, Remedy: o.Remedy}
}

// IsObstacle reports whether an error is one.
func IsObstacle(err error) bool {
	_, is := errors.AsType[*Obstacle](err)
	return is
}

// FindObstacle prunes d.Next and sets d.Obstacle. It is called again after d.Next was edited.
func (d *Drift) FindObstacle(tx *site.ControlTx) {
	d.notes = append(d.notes, d.Next.Prune()...)
	if d.Obstacle = d.unfinished; d.Obstacle != nil {
		return
	}
	if d.Obstacle = d.checkInherited(tx.Catalog()); d.Obstacle != nil {
		return
	}
	if d.Obstacle = CheckPublications(tx, d.Next); d.Obstacle == nil {
		d.Obstacle = d.checkUnfit()
	}
}

// checkInherited refuses a remote's own changes to the tables that come from above, unless a migration has made them.
func (d *Drift) checkInherited(c *catalog.Catalog) *Obstacle {
	for _, was := range c.Tables {
		now := d.Next.TableByID(was.ID)
		if !was.Inherited || was.Unfit != "" {
			continue
		}
		change := d.forbiddenChange(c, was, now)
		if change == "" {
			continue
		}
		if d.migrated && (now.Unfit == "" || now.Unfit == catalog.Gone) {
			now.Ahead = now.Ahead || lostAName(was, now)
			continue
		}
		if now.MustBeExcluded && now.Unfit != catalog.Gone {
			return &Obstacle{
				Cause:  fmt.Sprintf("the table %s can no longer be replicated: %s", was.Name, now.Unfit),
				Remedy: fmt.Sprintf("change that here, and at %s if it came from there", c.Parent().Name),
			}
		}
		return &Obstacle{
			Cause: fmt.Sprintf("the table %s comes from %s, and was changed here: %s", was.Name, c.Parent().Name, change),
			Remedy: "undo that change, and make it at the consolidated site; or, if each site runs this migration by itself, " +
				"run: dbremote migrate --local -- true",
		}
	}
	return nil
}

// lostAName reports whether a table, or a column of it, is gone or renamed.
func lostAName(was, now *catalog.Table) bool {
	return now.Unfit != "" || was.Name != now.Name || slices.ContainsFunc(was.Columns, func(c catalog.Column) bool {
		return now.Position(c.ID) < 0 || now.Columns[now.Position(c.ID)].Name != c.Name
	})
}

// forbiddenChange says how an inherited table has changed beyond what a remote may do by itself, or "".
func (d *Drift) forbiddenChange(c *catalog.Catalog, was, now *catalog.Table) string {
	switch {
	case now.Unfit != "":
		return now.Unfit
	case now.Name != was.Name:
		return "it was renamed to " + now.Name
	}
	for _, column := range was.Columns {
		at := now.Position(column.ID)
		switch {
		case !c.Inherits(column.ID):
		case at < 0:
			return "its column " + column.Name + " is gone"
		case now.Columns[at].Name != column.Name:
			return "its column " + column.Name + " was renamed to " + now.Columns[at].Name
		case !catalog.SameName(now.Columns[at].Declared(), column.Declared()) || !catalog.SameName(now.Columns[at].Collation, column.Collation):
			return "its column " + column.Name + " has another type or collation"
		case now.Columns[at].NotNull != column.NotNull:
			return "its column " + column.Name + " has gained or lost NOT NULL"
		}
	}
	for _, column := range now.Beyond(was) {
		if column.NotNull {
			return "its new column " + column.Name + " is NOT NULL, and a remote may add only nullable ones"
		}
	}
	for _, t := range d.Tables {
		isKey := func(u catalog.Unique) bool { return slices.Equal(t.Now.IDs(u.Columns), was.IDs(was.Key)) }
		if t.Table.ID == was.ID && len(was.Key) > 0 && !was.Ahead && !slices.ContainsFunc(t.Now.Uniques, isKey) {
			return "its key (" + was.Columns[was.Key[0]].Name + ") has changed"
		}
	}
	return ""
}

// checkUnfit keeps a table that can no longer be replicated from leaving its shares, which would empty it at the remotes.
func (d *Drift) checkUnfit() *Obstacle {
	for _, changed := range d.Tables {
		if changed.Now == nil || changed.Now.Unfit == "" {
			continue
		}
		t, fit := d.Next.TableByID(changed.Table.ID), d.Next.Clone()
		fit.TableByID(t.ID).Unfit = ""
		reads := func(a catalog.Article) bool { return slices.Contains(a.Reads(), t.ID) }
		for _, p := range fit.Publications {
			if slices.ContainsFunc(fit.Articles(p), reads) {
				cause := fmt.Sprintf("its table %s can no longer be replicated: %s", t.Name, t.Unfit)
				return publicationObstacle(p, cause, "", withdrawal(d.Next, fit.Articles(p), reads))
			}
		}
	}
	return nil
}

// CheckPublications finds out whether a catalog's publications still make sense, with the schema as it is now.
func CheckPublications(tx *site.ControlTx, c *catalog.Catalog) *Obstacle {
	hasArticles := false
	for _, p := range c.Publications {
		for _, a := range p.Articles {
			if cause, edit := checkArticle(tx.DB, c, a); cause != "" {
				isThis := func(other catalog.Article) bool { return other.Table == a.Table }
				return publicationObstacle(p, cause, edit, withdrawal(c, c.Articles(p), isThis))
			}
			hasArticles = true
		}
	}
	if !hasArticles {
		return nil
	}
	if _, err := route.NewPlan(c, tx.DB, tx.Store, tx.Logger.Logger); err != nil {
		return editableObstacle(err.Error(), "alter the publication (ALTER PUBLICATION ... ALTER TABLE, or DROP TABLE)")
	}
	return nil
}

// checkArticle says what is wrong with an article, if anything, and the outline of any edit that would keep its rows published.
func checkArticle(db engine.DB, c *catalog.Catalog, a catalog.Article) (cause, edit string) {
	t := c.TableByID(a.Table)
	name := portable.Quote(t.Name)
	unlisted := func(i int) bool { return !slices.Contains(a.Columns, t.Columns[i].ID) }
	switch {
	case t.Unfit == catalog.Gone:
		return "", "" // Its article is still there only because another table follows it.
	case a.Follows != 0 && c.TableByID(a.Follows).Unfit == catalog.Gone:
		return fmt.Sprintf("its table %s follows %s, which no longer exists", t.Name, c.TableByID(a.Follows).Name), ""
	case a.Joins != 0 && c.TableByID(a.Joins).Unfit != "":
		joining := c.TableByID(a.Joins)
		return fmt.Sprintf("SUBSCRIBE BY of its table %s selects from %s, which cannot be read: %s", t.Name, joining.Name, joining.Unfit), ""
	case lacksJoinedColumn(c, a):
		return fmt.Sprintf("a column is gone by which its table %s goes with %s", t.Name, c.TableByID(a.Leader()).Name), ""
	case len(a.Columns) > 0 && (t.Position(a.Columns[0]) < 0 || slices.ContainsFunc(t.Key, unlisted)):
		return fmt.Sprintf("its list of columns no longer holds the key of %s", t.Name), "ALTER TABLE " + name + " (COLUMNS...)"
	}
	return checkFilters(db, t, a)
}

// noRows stands in for a SUBSCRIBE BY that cannot be worked out.
const noRows = " SUBSCRIBE BY NULL"

// withdrawal returns the edit that takes the rows of some articles out of a publication, with all that follow them.
func withdrawal(c *catalog.Catalog, articles []catalog.Article, broken func(catalog.Article) bool) string {
	rest := slices.Clone(articles)
	var taken []catalog.Article
	take := func(matches func(catalog.Article) bool) {
		for at := slices.IndexFunc(rest, matches); at >= 0; at = slices.IndexFunc(rest, matches) {
			taken = append(taken, rest[at])
			rest = slices.Delete(rest, at, at+1)
		}
	}
	take(broken)
	for i := 0; i < len(taken); i++ {
		take(func(a catalog.Article) bool { return a.Follows == taken[i].Table })
	}
	var edits []string
	for _, a := range taken {
		t := c.TableByID(a.Table)
		name := portable.Quote(t.Name)
		if a.TakesValue() && t.Unfit == "" && !slices.ContainsFunc(rest, catalog.Article.TakesValue) {
			return "ALTER TABLE " + name + noRows // The subscriptions have values, so some table must take one.
		}
		edits = append(edits, "DROP TABLE "+name)
	}
	return strings.Join(edits, ", ")
}

// lacksJoinedColumn reports whether a column is gone that an article names to follow or join another table.
func lacksJoinedColumn(c *catalog.Catalog, a catalog.Article) bool {
	if a.To != nil && (lacksAny(c.TableByID(a.Table), a.Via...) || lacksAny(c.TableByID(a.Leader()), a.To...)) {
		return true
	}
	return a.Joins != 0 && lacksAny(c.TableByID(a.Joins), a.Selects)
}

func lacksAny(t *catalog.Table, columns ...change.ColumnID) bool {
	return slices.ContainsFunc(columns, func(id change.ColumnID) bool { return t.Position(id) < 0 })
}

// checkFilters is checkArticle for an article's WHERE and SUBSCRIBE BY on a table.
func checkFilters(db engine.DB, t *catalog.Table, a catalog.Article) (cause, edit string) {
	name := portable.Quote(t.Name)
	if a.Where != "" {
		if _, err := db.Rows(t).Condition(a.Where); err != nil {
			return fmt.Sprintf("WHERE %s no longer fits its table %s", a.Where, t.Name), "ALTER TABLE " + name + " WHERE CONDITION"
		}
	}
	if a.SubscribeBy != "" {
		if _, err := db.Rows(t).Label(a.SubscribeBy); err != nil {
			cause = fmt.Sprintf("SUBSCRIBE BY %s no longer fits its table %s", a.SubscribeBy, t.Name)
			return cause, "ALTER TABLE " + name + " SUBSCRIBE BY EXPRESSION"
		}
	}
	return "", ""
}

// publicationObstacle gives the withdrawal as a command, since any other edit needs a person to say who is to get what.
func publicationObstacle(p *catalog.Publication, cause, outline, withdrawal string) *Obstacle {
	alter := "ALTER PUBLICATION " + portable.Quote(p.Name) + " "
	how := "to take those rows from the subscribers, " + remedy.SQL(alter+withdrawal)
	if outline != "" {
		how = "write the table's part anew, as in " + alter + outline + "; or, " + how
	}
	return editableObstacle(fmt.Sprintf("the publication %s cannot follow a change of schema: %s", p.Name, cause), how)
}

func editableObstacle(cause, edit string) *Obstacle {
	return &Obstacle{Cause: cause, Remedy: "undo that change, or " + edit, Edit: edit}
}
