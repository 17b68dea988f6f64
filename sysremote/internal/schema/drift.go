package schema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/catalog/provenance"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/site"
)

// A Drift is how the schema differs from the catalog.
type Drift struct {
	// Changed is set if it differs at all. Only then are the other fields set.
	Changed bool
	// Tables has an entry for each captured table that has changed.
	Tables []engine.Drift
	// Next is the catalog that describes the schema.
	Next *catalog.Catalog
	// Obstacle is set if the change cannot be replicated.
	Obstacle *Obstacle

	// notes say what a person should know of the change.
	notes []string
	// migrated is set if inherited tables may have changed, since the consolidated site changes its own alike.
	migrated bool
	// unfinished is set if the schema looks like the middle of a rebuild.
	unfinished *Obstacle
	// merged pairs dropped tables with known ones that have their rows.
	merged [][2]*catalog.Table
	// compared holds the tables that compareEarly has dealt with, and whether their missed writes are all known.
	compared map[change.TableID]bool
}

// DetectDrift compares the schema with the catalog. It writes nothing, and costs little if nothing has changed.
func DetectDrift(tx *site.ControlTx) (*Drift, error) { return detectDrift(tx, false, false) }

// DetectBeforeLogging is [DetectDrift] for a caller that goes on to log what was written, so it also looks at
// the first rows of new tables. migrated accepts changes to inherited tables, which the consolidated site has made too.
func DetectBeforeLogging(tx *site.Tx, migrated bool) (*Drift, error) {
	return detectDrift(tx.ControlTx, migrated, true)
}

func detectDrift(tx *site.ControlTx, migrated, logging bool) (*Drift, error) {
	c := tx.Catalog()
	fingerprint, err := tx.DB.Schema().Fingerprint()
	if err != nil {
		return nil, err
	}
	if fingerprint == tx.Fingerprint() && c.Migration == nil {
		due, err := screeningDue(tx, logging)
		if recomputer, ok := tx.DB.Capture().(engine.Recomputer); ok && err == nil && !due {
			due, err = recomputer.Miscomputed()
		}
		if err != nil || !due {
			return &Drift{}, err
		}
	}
	d := &Drift{Changed: true, Next: c.Clone(), migrated: migrated || c.Migration != nil && c.Migration.Local}
	if d.Tables, err = tx.DB.Capture().Check(); err != nil {
		return nil, err
	}
	described, err := tx.DB.Schema().Describe()
	if err != nil {
		return nil, err
	}
	if err := d.traceRebuilds(tx, described); err != nil {
		return nil, err
	}
	d.traceTables(described, tx.DB.Schema().Dialect())
	adopt(d.Next, described)
	for _, tables := range d.merged {
		catalog.DeclareTableRenamed(d.Next, d.Next.TableByID(tables[0].ID), d.Next.TableByID(tables[1].ID))
	}
	if c.Migration == nil && auditorOf(tx.DB) != nil {
		if err := d.noteCopies(tx); err != nil {
			return nil, err
		}
	}
	recalled, err := Screen(tx, d.Next)
	if err != nil {
		return nil, err
	}
	for _, id := range recalled {
		d.withhold(c.TableByID(id))
	}
	d.FindObstacle(tx)
	return d, nil
}

// unreadable lists the tables that cannot be read as the catalog has them.
func (d *Drift) unreadable() (ids []change.TableID) {
	for _, changed := range d.Tables {
		if !changed.Readable() {
			ids = append(ids, changed.Table.ID)
		}
	}
	return ids
}

// withholds reports whether the captured changes can be logged only after the new schema.
func (d *Drift) withholds() bool {
	return slices.ContainsFunc(d.Tables, func(changed engine.Drift) bool { return changed.Withhold })
}

// Describe brings a catalog's tables up to date with the database, going by their names.
func Describe(tx *site.ControlTx, c *catalog.Catalog) error {
	described, err := tx.DB.Schema().Describe()
	if err == nil {
		adopt(c, described)
		provenance.LinkParts(c, c)
	}
	return err
}

func adopt(c *catalog.Catalog, described []*catalog.Table) {
	present := map[*catalog.Table]bool{}
	for _, t := range described {
		present[c.Adopt(t)] = true
	}
	for _, t := range c.Tables {
		if !present[t] {
			t.Drop()
		}
	}
}
