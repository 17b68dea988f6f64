package catalog

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

// Lineage is what the database says of a table beyond its name and columns. It never leaves the site.
type Lineage struct {
	// ObjectID stays with the table when it is renamed, moved or altered. It is empty if the database has none for it.
	ObjectID string `json:"object_id,omitempty"`
	// Partitions and Ancestors are the object ids of its partitions, and of the tables that it inherits from, at all levels.
	Partitions []string `json:"partitions,omitempty"`
	Ancestors  []string `json:"ancestors,omitempty"`
	// Extension is set if the table is in a schema that belongs to an extension of the database.
	// One that inherits from another table does not count, since it holds rows of that one.
	Extension bool `json:"extension,omitempty"`
	// Virtual is set for a table that a module of the database keeps. It picks its ids, but has no counter that could be moved.
	Virtual bool `json:"virtual,omitempty"`
	// OwnCollation is set if a column has a collation of the application's. Earlier releases did not replicate such a table.
	OwnCollation bool `json:"own_collation,omitempty"`
	// MustBeExcluded is set for an unfit table that ALL TABLES may not pass by until a person has said so.
	MustBeExcluded bool `json:"must_be_excluded,omitempty"`
	// Risk says why a table that is fit may not stay so. At init it must be excluded, and can then be published by name.
	Risk string `json:"risk,omitempty"`
}

// Provenance is what the site has found out about where a table's rows come from. It never leaves the site.
type Provenance struct {
	// Origins are tables whose rows this one may hold. ALL TABLES passes it by wherever one of them is kept back.
	Origins []change.TableID `json:"origins,omitempty"`
	// Indexed are the tables of which a virtual table looks like an index.
	Indexed []change.TableID `json:"indexed,omitempty"`
	// Unreplicated is set if the first release passed the table by. See [WasUnreplicated].
	Unreplicated bool `json:"unreplicated,omitempty"`
	// FormerNames are those that the table has had. A rebuild ends with a copy under one of them.
	FormerNames []string  `json:"former_names,omitempty"`
	Screening   Screening `json:"screening,omitempty"`
}

// Screening says how far a new table has been compared with those that are kept back.
type Screening string

const (
	// Screened tables are not looked at again.
	Screened Screening = ""
	// AwaitsWrites tables were empty. They are published, and their first rows are looked at before they are logged.
	AwaitsWrites Screening = "awaits_writes"
	// AwaitsLoad tables are not published yet, since their rows have yet to come from the consolidated site, or cannot be read.
	AwaitsLoad Screening = "awaits_load"
)

// droppedSuffix is added to the name of a table that is gone, once another has that name.
const droppedSuffix = " (dropped)"

// LastName returns the table's name, or the one that it had when it was dropped.
func (t *Table) LastName() string {
	if t.Unfit == Gone {
		return strings.TrimSuffix(t.Name, droppedSuffix)
	}
	return t.Name
}

// NoteRename records that a table had another name. It stays out of each publication whose EXCEPT matched that.
func (c *Catalog) NoteRename(t *Table, old string) {
	if SameName(old, t.Name) {
		return
	}
	for _, p := range c.Publications {
		if MatchAny(p.Except, old) && !MatchAny(p.Except, t.Name) {
			p.LeaveOut(t.Name)
		}
	}
	if !slices.Contains(t.FormerNames, old) {
		t.FormerNames = append(t.FormerNames, old)
	}
}

// LeaveOut adds an exception to ALL TABLES that matches this one name, even if it looks like a pattern.
func (p *Publication) LeaveOut(name string) {
	p.Except = append(p.Except, strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(name))
}

// Whole reports whether the article has every row and every column.
func (a Article) Whole() bool { return len(a.Columns) == 0 && !a.Filtered() }

// Filtered reports whether the article may lack rows.
func (a Article) Filtered() bool {
	return a.Where != "" || a.TakesValue() || a.Follows != 0 || a.UploadOnly
}

// Declared returns the article that p's statements give a table, or gave it until it was dropped.
// It does not ask whether the table is fit, or what its origins are.
func (p *Publication) Declared(t *Table) (Article, bool) {
	for _, articles := range [][]Article{p.Articles, p.Dormant} {
		if at := slices.IndexFunc(articles, func(a Article) bool { return a.Table == t.ID }); at >= 0 {
			return articles[at], true
		}
	}
	return Article{Table: t.ID}, p.covers(t)
}

// covers reports whether p has ALL TABLES, and nobody has taken the table out of that.
func (p *Publication) covers(t *Table) bool {
	return p.All && !t.Excluded && !MatchAny(p.Except, t.LastName())
}

// Names reports whether p has an article for the table.
func (p *Publication) Names(t *Table) bool {
	return slices.ContainsFunc(p.Articles, func(a Article) bool { return a.Table == t.ID })
}

func (p *Publication) declaresWhole(t *Table) bool {
	a, ok := p.Declared(t)
	return ok && a.Whole()
}

// Restricts reports whether some subscriber of p is not meant to have every row and column of a table.
// A publication without subscribers is judged by itself, since it may be given one at any time.
func (c *Catalog) Restricts(p *Publication, t *Table) bool {
	subscribers := c.subscribers(func(other *Publication) bool { return other == p })
	omitsColumns := func(to *Target) bool { return to.Table == t.ID && len(to.Columns) > 0 && subscribers[to.Remote] }
	if slices.ContainsFunc(c.Targets, omitsColumns) {
		return true
	}
	if p.declaresWhole(t) {
		return false
	}
	entitled := c.subscribers(func(other *Publication) bool { return other.declaresWhole(t) })
	for remote := range subscribers {
		if !entitled[remote] {
			return true
		}
	}
	return len(subscribers) == 0
}

// subscribers returns the remotes that subscribe to any of the picked publications.
func (c *Catalog) subscribers(picks func(*Publication) bool) map[string]bool {
	picked, remotes := map[string]bool{}, map[string]bool{}
	for _, p := range c.Publications {
		picked[p.Name] = picks(p)
	}
	for _, s := range c.Subscriptions {
		if picked[s.Publication] {
			remotes[s.Remote] = true
		}
	}
	return remotes
}

// Doubts returns the origins on whose account p's ALL TABLES passes a table by, until a statement adds it or leaves it out.
func (c *Catalog) Doubts(p *Publication, t *Table) (origins []*Table) {
	if len(t.Origins) == 0 && !t.NewKind() || t.Unfit != "" || p.Names(t) || !p.covers(t) {
		return nil
	}
	if WasUnreplicated(c, t) {
		return []*Table{t}
	} else if t.Virtual {
		origins = mayIndex(c, p, t)
	}
	for _, id := range t.Origins {
		if origin := c.TableByID(id); origin != nil && c.Restricts(p, origin) {
			origins = append(origins, origin)
		}
	}
	return origins
}

// ExceptPatterns returns p's patterns of EXCEPT, with one for each table that a site which is set up anew would not know
// to keep back: it is in doubt, or was excluded under another name.
func (c *Catalog) ExceptPatterns(p *Publication) []string {
	all := Publication{Except: slices.Clone(p.Except)}
	for _, t := range c.Tables {
		renamed := p.All && t.Excluded && t.Unfit != Gone && len(t.FormerNames) > 0 && !MatchAny(slices.Concat(c.Exclude, p.Except), t.Name)
		if renamed || c.Doubts(p, t) != nil {
			all.LeaveOut(t.Name)
		}
	}
	return all.Except
}

// ReplaceOrigin has the tables that may hold rows of one table count as holding those of another.
func (c *Catalog) ReplaceOrigin(old, by change.TableID) {
	for _, t := range c.Tables {
		if at := slices.Index(t.Origins, old); at >= 0 {
			t.Origins = slices.Delete(t.Origins, at, at+1)
			t.AddOrigins(by)
		}
	}
}

// AddOrigins adds those that the table lacks. No table is its own origin.
func (t *Table) AddOrigins(ids ...change.TableID) {
	for _, id := range ids {
		if id != t.ID && !slices.Contains(t.Origins, id) {
			t.Origins = append(t.Origins, id)
		}
	}
}
