package apply_test

import (
	"testing"

	_ "modernc.org/sqlite"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/apply/scenario"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite"
)

func TestScenarios(t *testing.T) {
	create := func(path string) (engine.DB, error) { return sqlite.Open(path, sqlite.Options{Create: true}) }
	commands := map[string]scenario.Command{"forge": forge}
	scenario.Runner{Create: create, Driver: "sqlite", Commands: commands}.Run(t, "testdata/*.txt")
}

// forge has a remote log an entry on its first table that it would never log by itself.
func forge(s *scenario.Site, what string) error {
	key, rest := change.Row{change.Int(1), {}}, change.Row{{}, change.Int(10)}
	c := map[string]*change.Change{
		"restatement":        {Op: change.Restate, Old: key},
		"end of sweep":       {Op: change.EndSweep},
		"delete without key": {Op: change.Delete, Old: rest},
	}[what]
	c.Table = s.Plan.Catalog().Tables[0].ID
	return s.Session("hq", func(session *apply.Session) error { return session.Log.ToOrigin().Add(c) })
}
