package route_test

import (
	"testing"

	_ "modernc.org/sqlite"

	"example.org/dbremote/sysremote/internal/apply/scenario"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite"
)

func TestScenarios(t *testing.T) {
	create := func(path string) (engine.DB, error) { return sqlite.Open(path, sqlite.Options{Create: true}) }
	scenario.Runner{Create: create, Driver: "sqlite"}.Run(t, "testdata/*.txt")
}
