package target_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	_ "modernc.org/sqlite"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/apply/scenario"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite"
	"example.org/dbremote/sysremote/internal/statement"
	"example.org/dbremote/sysremote/internal/target"
)

// TestScenarios runs the rules of docs/targets.md. What the agent does by itself when a target or its source
// changes is spelt out there: "define" at the remote, and "synchronize" at hq to send all the rows.
func TestScenarios(t *testing.T) {
	scenario.Runner{
		Create: func(path string) (engine.DB, error) { return sqlite.Open(path, sqlite.Options{Create: true}) },
		Driver: "sqlite",
		Commands: map[string]scenario.Command{
			"define":  define,  // [anew]; applies hq's present definitions of this site's targets, with anew as extract --replace does
			"receive": receive, // stores them, as if in a message behind the changes that wait
			"retry":   retry,   // retries all exceptions
			"rename":  rename,  // TABLE [COLUMN] NAME
			"drop":    drop,    // TABLE COLUMN
		},
		Wrap: func(s *scenario.Site, session *apply.Session, copies apply.Applier) apply.Applier {
			if len(s.Plan.Catalog().LocalTargets) == 0 {
				return copies
			}
			return new(target.Cache).NewApplier(session, copies, lookahead(s))
		},
	}.Run(t, "testdata/*.txt")
}

// definitions returns what a site's consolidated site would tell it now.
func definitions(s *scenario.Site) (defs []*catalog.TargetDefinition, copies []*catalog.Table, err error) {
	err = s.AtParent(func(hq *scenario.Site) error {
		for _, v := range hq.Plan.Share(s.Name).Views() {
			if v.Target == nil {
				copies = append(copies, v.Table.Narrowed(v.Visible))
				continue
			}
			def, err := target.Define(hq.DB.Targets(), v, hq.DB.Schema().Export)
			if err != nil {
				return err
			}
			defs = append(defs, def)
		}
		return nil
	})
	return defs, copies, err
}

func define(s *scenario.Site, how string) error {
	defs, copies, err := definitions(s)
	if err != nil {
		return err
	}
	next := s.Plan.Catalog().Clone()
	for _, def := range defs {
		if formerCopy := next.TableByID(def.Source.ID); formerCopy != nil {
			formerCopy.Inherited = false
		}
	}
	u := &target.Updater{DB: s.DB, Store: s.Store, Former: s.Plan.Catalog(), Next: next}
	u.Renamed = func(before, after *catalog.Table) { statement.Rename(next, u.DB.Schema().Dialect(), before, after) }
	if how == "anew" {
		u.Former, next.LocalTargets = nil, nil
		err = u.Recall(s.Plan.Catalog().LocalTargets)
	} else {
		err = u.Release(copies)
	}
	if err != nil {
		return err
	}
	if err := u.Update(defs, nil); err != nil {
		return err
	}
	for _, note := range u.Notes {
		s.Printf("%s", note)
	}
	waiting.Delete(s)
	return s.SetCatalog(next)
}

// waiting holds the definitions that each site has received and not applied.
var waiting sync.Map

func receive(s *scenario.Site, _ string) error {
	defs, _, err := definitions(s)
	waiting.Store(s, defs)
	return err
}

func lookahead(s *scenario.Site) target.Lookahead {
	return func() ([]*catalog.TargetDefinition, bool, error) {
		stored, found := waiting.Load(s)
		defs, _ := stored.([]*catalog.TargetDefinition)
		return defs, found, nil
	}
}

func retry(s *scenario.Site, _ string) error {
	return s.Session("", func(session *apply.Session) error {
		retrier := new(target.Cache).NewRetrier(session)
		for {
			e, err := s.Store.Exceptions.From(0)
			if err != nil {
				return err
			} else if e == nil {
				return retrier.Close()
			}
			if err := retrier.Retry(e); err != nil {
				return err
			}
			if err := s.Store.Exceptions.Drop(e.ID); err != nil {
				return err
			}
		}
	})
}

// rename tells the catalog too, which would otherwise take it for a drop and an addition.
func rename(s *scenario.Site, argument string) error {
	names, c := strings.Fields(argument), s.Plan.Catalog().Clone()
	t := c.Table(names[0])
	if len(names) == 2 {
		t.Name = names[1]
		return alter(s, c, "%s RENAME TO %s", names[0], names[1])
	}
	t.Columns[t.Column(names[1])].Name = names[2]
	return alter(s, c, "%s RENAME %s TO %s", names[0], names[1], names[2])
}

func drop(s *scenario.Site, argument string) error {
	table, column, _ := strings.Cut(argument, " ")
	return alter(s, s.Plan.Catalog().Clone(), "%s DROP %s", table, column)
}

// alter removes capture first, since its triggers name every column.
func alter(s *scenario.Site, c *catalog.Catalog, format string, names ...any) error {
	if err := s.DB.Capture().Install(nil); err != nil {
		return err
	}
	if _, err := s.DB.Exec("ALTER TABLE " + fmt.Sprintf(format, names...)); err != nil {
		return err
	}
	return s.SetCatalog(c)
}
