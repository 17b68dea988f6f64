// Package layout tests that imports run the way that docs/internals/architecture.md says.
package layout

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

const (
	module = "example.org/dbremote/"
	inner  = "sysremote/internal/"
)

// below says what else of ours each package may import, besides the helpers in internal.
// A package's own subfolders count as that package.
var below = map[string][]string{
	"dbremote/internal": {"dbremote/agent", "conf", "sysremote", "transport", "offsets"},
	"dbremote/agent":    {"sysremote", "transport", "offsets"},
	"conf":              {"sysremote", "transport"},
	"sysremote":         {"offsets"},
	"transport":         {},
}

func within(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") })
}

// imports returns those of each package of the program. Ours lack the module's name, and others start with a slash.
func imports(t *testing.T) map[string][]string {
	if err := rig.DependOnSources(); err != nil {
		t.Fatal(err)
	}
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...")
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		for i := range paths {
			paths[i] = strings.TrimPrefix("/"+paths[i], "/"+module)
		}
		if !within(paths[0], "testsuite") {
			all[paths[0]] = paths[1:]
		}
	}
	return all
}

// innerOrder reads the packages of sysremote/internal from their table in the manual.
func innerOrder(t *testing.T) (names []string) {
	page, err := os.ReadFile("../../docs/internals/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "Inside `sysremote/internal`")
	table, _, _ = strings.Cut(table, "\n#")
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)`").FindAllStringSubmatch(table, -1) {
		names = append(names, inner+row[1])
	}
	return names
}

func TestImportsRunOneWay(t *testing.T) {
	order := innerOrder(t)
	for importer, imported := range imports(t) {
		if strings.HasPrefix(importer, inner) && !within(importer, order...) {
			t.Errorf("%s has no row in docs/internals/architecture.md", importer)
			continue
		}
		for _, path := range imported {
			if why := objection(importer, path, order); why != "" {
				t.Errorf("%s imports %s, but %s", importer, strings.TrimPrefix(path, "/"), why)
			}
		}
	}
}

func TestTheRulesRefuseWhatTheyShould(t *testing.T) {
	order := innerOrder(t)
	for _, pair := range [][2]string{
		{"offsets", "internal/suggest"}, {"offsets", "/os"}, {"transport", "offsets"}, {"sysremote", "transport"},
		{"dbremote/agent", "conf"}, {"internal/home", "conf"}, {"conf", "testsuite/rig"}, {"unheard/of", "offsets"},
		{inner + "store", inner + "route"}, {inner + "store", "sysremote"}, {inner + "apply", inner + "engine/sqlite"},
		{inner + "engine/sqlite", inner + "engine/postgres/values"}, {inner + "route", "/modernc.org/sqlite/lib"},
		{"sysremote", inner + "engine/postgres"},
	} {
		if objection(pair[0], pair[1], order) == "" {
			t.Errorf("%s may import %s", pair[0], pair[1])
		}
	}
}

// objection returns the rule that an import breaks, or "".
func objection(importer, path string, order []string) string {
	const sqlite, postgres, engines = inner + "engine/sqlite", inner + "engine/postgres", inner + "engine/engines"
	rank := func(path string) int {
		return slices.IndexFunc(order, func(folder string) bool { return within(path, folder) })
	}
	switch ours := !strings.HasPrefix(path, "/"); {
	case importer == "offsets" && (ours || within(path, "/os", "/io", "/net", "/syscall", "/log", "/database")):
		return "offsets does no I/O, and imports nothing of ours"
	case within(path, "/modernc.org") && !within(importer, sqlite) && importer != "dbremote/internal/cli",
		within(path, "/github.com/jackc") && !within(importer, postgres):
		return "only its engine knows a database's driver"
	case !ours, within(path, "internal"), importer == "dbremote" && path == "dbremote/internal/cli":
		return ""
	case within(path, sqlite) && !within(importer, sqlite) && importer != engines,
		within(path, postgres) && !within(importer, postgres) && importer != engines:
		return "rules are written once, above the engines, and only engine/engines chooses one"
	case rank(importer) >= 0 && (path == "sysremote" || rank(path) > rank(importer)):
		return "it may import only those above it in docs/internals/architecture.md"
	}
	for folder, allowed := range below {
		if within(importer, folder) && (within(path, folder) || within(path, allowed...)) {
			return ""
		}
	}
	return "that runs against the layers"
}
