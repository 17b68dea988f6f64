package schema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/catalog/provenance"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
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
