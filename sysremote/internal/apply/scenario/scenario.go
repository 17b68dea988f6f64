// Package scenario runs tests that are written as text, on a tree of sites with real databases.
// A site here is only an engine, a store, a routing plan and the apply rules: blocks go
// straight from one site's log to another's applier, when the scenario says so.
//
// A file is a txtar archive. Each section is a test, and the text before the first section is run
// at the start of each. A test is commands, each followed by the output that it must give:
//
//	hq> CREATE TABLE item(id INTEGER PRIMARY KEY, qty)
//	hq> extract shop
//
//	-- an insert goes up --
//	shop> INSERT INTO item VALUES(1, 5)
//	shop> log hq
//	insert item (id=1 qty=5)
//	all> sync
//	all> SELECT * FROM item
//	1, 5
//
// The top site is hq. "all" stands for every site, and all must give the same output. An indented line continues
// a command, and a line that starts with # is a comment. A command that fails prints "error: " and why.
// [Commands] lists the commands. Any other text is the application's SQL, which is one transaction.
package scenario

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/engine"
)

// A Runner runs scenarios on one engine.
type Runner struct {
	// Create makes a database at a path, and opens it as the agent does.
	Create func(path string) (engine.DB, error)
	// Driver is the database/sql driver by which the application opens that path.
	Driver string
	// Commands adds to [Commands], or replaces some of them.
	Commands map[string]Command
	// Wrap, if set, returns the Applier to use in place of the one for a peer's changes.
	Wrap func(*Site, *apply.Session, apply.Applier) apply.Applier
}

// Run runs every scenario in the files that match a pattern.
func (r Runner) Run(t *testing.T, pattern string) {
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		archive := txtar.Parse(text)
		setup, line := parse(t, archive.Comment, 1)
		for _, section := range archive.Files {
			var steps []step
			steps, line = parse(t, section.Data, line+1)
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txt")+"/"+section.Name, func(t *testing.T) {
				t.Parallel()
				tree := newTree(t, r)
				tree.play(path, setup)
				tree.play(path, steps)
			})
		}
	}
}

// A step is a command at a site, and the output that it must give.
type step struct {
	line                int
	site, command, want string
}

var prompt = regexp.MustCompile(`^(\w+)> (.*)$`)

// parse reads text that starts at a line of its file. It also returns the number of the line after the text.
func parse(t *testing.T, text []byte, line int) (steps []step, next int) {
	for content := range strings.Lines(string(text)) {
		content = strings.TrimRight(content, " \r\n")
		switch match := prompt.FindStringSubmatch(content); {
		case content == "" || content[0] == '#':
		case match != nil:
			steps = append(steps, step{line: line, site: match[1], command: match[2]})
		case len(steps) == 0:
			t.Fatalf("line %d is neither a command nor a comment: %s", line, content)
		case content[0] == ' ':
			steps[len(steps)-1].command += content
		default:
			steps[len(steps)-1].want += content + "\n"
		}
		line++
	}
	return steps, line
}

func (tree *tree) play(path string, steps []step) {
	for _, step := range steps {
		sites := tree.sites
		if step.site != "all" {
			sites = []*Site{tree.site(step.site)}
		}
		for _, site := range sites {
			if got := site.run(step.command); got != step.want {
				tree.t.Fatalf("\n%s:%d:\n%s> %s\ngave:\n%swant:\n%s", path, step.line, site.Name, step.command, got, step.want)
			}
		}
	}
}
