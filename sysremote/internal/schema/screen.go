package schema

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/catalog/provenance"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/site"
)

// screeningDue reports whether tables are to be screened although the schema is the same. It costs nothing
// unless a table waits for that. With logging set, the caller is about to log the captured changes.
func screeningDue(tx *site.ControlTx, logging bool) (bool, error) {
	c := tx.Catalog()
	if len(awaiting(c, catalog.AwaitsLoad)) > 0 {
		if loaded, err := parentApplied(tx); loaded || err != nil {
			return loaded, err
		}
	}
	if !logging || len(awaiting(c, catalog.AwaitsWrites)) == 0 {
		return false, nil
	}
	if waiting, err := tx.DB.Capture().Waiting(); err != nil || waiting == 0 {
		return false, err
	}
	return anyFilled(tx)
}

// anyFilled reports whether a table that waits for its first rows may have some.
func anyFilled(tx *site.ControlTx) (bool, error) {
	for _, t := range awaiting(tx.Catalog(), catalog.AwaitsWrites) {
		if rows, readable, err := tx.DB.Schema().Sample(t, nil, 1); !readable || len(rows) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}

func awaiting(c *catalog.Catalog, stage catalog.Screening) (tables []*catalog.Table) {
	for _, t := range c.Tables {
		if t.Screening == stage {
			tables = append(tables, t)
		}
	}
	return tables
}

// parentApplied reports whether no message of the consolidated site's waits to be applied.
func parentApplied(tx *site.ControlTx) (bool, error) {
	parent := tx.Catalog().Parent()
	if parent == nil {
		return true, nil
	}
	inboxes, err := tx.Store.Inbox.Counts()
	for stream := range inboxes {
		if stream.Peer == parent.Name {
			return false, err
		}
	}
	return true, err
}

// Screen keeps back the tables of the next catalog that may hold rows which are kept back. It returns the
// captured tables whose waiting changes must not be routed by the present catalog.
func Screen(tx *site.ControlTx, next *catalog.Catalog) ([]change.TableID, error) {
	loaded, err := parentApplied(tx)
	if err != nil {
		return nil, err
	}
	return provenance.Change{Former: tx.Catalog(), Next: next, Loaded: loaded}.Screen(tableFacts{tx.DB.Schema(), tx.DB})
}

// tableFacts is the database as screening sees it.
type tableFacts struct {
	engine.Lineages
	db engine.DB
}

func (f tableFacts) Fits(t *catalog.Table, a catalog.Article) bool {
	cause, _ := checkFilters(f.db, t, a)
	return cause == ""
}

// withhold has a table's waiting changes logged only once the next catalog is in force.
func (d *Drift) withhold(was *catalog.Table) {
	if at := slices.IndexFunc(d.Tables, func(t engine.Drift) bool { return t.Table.ID == was.ID }); at >= 0 {
		d.Tables[at].Withhold = true
		return
	}
	now := *was
	d.Tables = append(d.Tables, engine.Drift{Table: was, Now: &now, Withhold: true})
}

// Question asks what is to become of a table that ALL TABLES passes by for its origins, or as a
// table that cannot be kept. Both are empty for any other table.
func Question(c *catalog.Catalog, t *catalog.Table) (cause, choices string) {
	var origins, publish, leaveOut []string
	for _, p := range c.Publications {
		if p.Unkept(t) && !t.Captured { // One that was replicated until now is an obstacle.
			return fmt.Sprintf("the table %s is not replicated, and does not follow other sites' changes: %s", t.Name, t.Unfit),
				"Change or drop it. Or, to accept that, " + remedy.SQL(LeaveOut(p, t))
		}
		doubts := c.Doubts(p, t)
		if doubts == nil || t.Screening == catalog.AwaitsLoad {
			continue
		}
		for _, origin := range doubts {
			origins = append(origins, origin.LastName())
		}
		publish = append(publish, fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s;", portable.Quote(p.Name), portable.Quote(t.Name)))
		leaveOut = append(leaveOut, LeaveOut(p, t))
	}
	if origins == nil {
		return "", ""
	}
	slices.Sort(origins)
	why := "it may hold rows of " + strings.Join(slices.Compact(origins), " or ") + " that not every remote is to have"
	if catalog.WasUnreplicated(c, t) {
		why = "the former release did not replicate it, and the rows in any copy that a remote has would be added to this one"
	}
	return fmt.Sprintf("the table %s is kept back, since %s", t.Name, why), fmt.Sprintf("To publish it, %s. To leave it out for good, %s",
		remedy.SQL(strings.Join(publish, " ")), remedy.SQL(strings.Join(leaveOut, " ")))
}

// LeaveOut returns the statement that takes a table out of a publication.
func LeaveOut(p *catalog.Publication, t *catalog.Table) string {
	return fmt.Sprintf("ALTER PUBLICATION %s DROP TABLE %s;", portable.Quote(p.Name), portable.Quote(t.Name))
}

func isInQuestion(c *catalog.Catalog, t *catalog.Table) bool {
	cause, _ := Question(c, t)
	return cause != ""
}
