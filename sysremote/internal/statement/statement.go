// Package statement is the administration language: it runs statements against a
// catalog, and prints a catalog as statements. It touches no database.
package statement

import (
	"errors"
	"fmt"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A Checker judges what a catalog cannot: expressions, which are in the database's own SQL, and links.
type Checker interface {
	// Dialect says how the database reads SQL.
	Dialect() sqltoken.Dialect
	// Condition checks a WHERE clause on t.
	Condition(t *catalog.Table, sql string) error
	// Label checks a SUBSCRIBE BY expression on t.
	Label(t *catalog.Table, sql string) error
	// Resolver checks an expression of RESOLVE UPDATE on t.
	Resolver(t *catalog.Table, sql string) error
	// HasLink reports whether a link other than the default is configured. The name is in lower case.
	HasLink(name string) bool
}

// Effects are what statements ask for beyond their changes to the catalog.
type Effects struct {
	// Synchronize holds the subscriptions that SYNCHRONIZE named and that are
	// still started when the script ends, as the catalog then has them.
	Synchronize []catalog.Subscription
	// Passthrough holds the SQL for remotes, in the script's order. The statements
	// around it were judged as if it changed no table.
	Passthrough []Passthrough
	// RebuildFinished is set if the schema is to be taken as it is, though it looks like the middle of a rebuild.
	RebuildFinished bool
	// Notes are sentences for the user.
	Notes []string
}

// Run carries out the statements of text on c. Its errors are of type [*Error].
// After one, c is half changed and must be thrown away.
func Run(text string, c *catalog.Catalog, check Checker) (Effects, error) {
	text = strings.TrimPrefix(text, "\ufeff")
	s := newScript(c, check)
	if err := s.run(text); err != nil {
		if e, ok := errors.AsType[*Error](err); ok {
			e.locate(text)
		}
		return Effects{}, err
	}
	return s.effects, nil
}

// A script is the state of one call of Run. Each kind of statement is a function of it, which dispatch.go lists.
type script struct {
	catalog *catalog.Catalog
	check   Checker
	effects Effects
	// peers indexes the catalog's by name, since a script may name thousands.
	peers map[string]*catalog.Peer
	noted map[string]bool

	scanner *scanner
	// offset is where the running statement starts.
	offset int
	// statements and targetBytes count against the limits on a script.
	statements  int
	targetBytes int64
	// sqlPosition is where the last SQL of a PASSTHROUGH starts.
	sqlPosition position
	// remoteDialect is that of PASSTHROUGH ONLY. It remembers if a comment has shown that comments do not nest.
	remoteDialect sqltoken.Dialect

	// The rest is for the checks at the end of the script, whose errors point at the statement that was the cause.

	// shareOffsets holds, by remote, the last statement that changed what it gets from a publication, and under nil its targets.
	shareOffsets map[string]map[*catalog.Publication]int
	// targetOffsets holds the last statement that created or altered each target.
	targetOffsets map[*catalog.Target]int
	// standbyOffsets holds the last statement that made each remote a standby, or gave it terms.
	standbyOffsets map[string]int
	split          splitFollowers
	// addresses are those that the script gave to remotes.
	addresses []string
}

func newScript(c *catalog.Catalog, check Checker) *script {
	s := &script{
		catalog: c, check: check, peers: map[string]*catalog.Peer{}, noted: map[string]bool{},
		remoteDialect: inScript(sqltoken.Mixed()),
		shareOffsets:  map[string]map[*catalog.Publication]int{}, targetOffsets: map[*catalog.Target]int{},
		standbyOffsets: map[string]int{},
	}
	for _, p := range c.Peers {
		s.peers[p.Name] = p
	}
	return s
}

func (s *script) run(text string) error {
	if err := checkText(text); err != nil {
		return err
	}
	s.split = s.split.after(s.catalog, beforeScript)
	for s.scanner = newScanner(scriptDialect, text, 0); s.scanner.Offset < len(text); {
		if err := s.runStatement(); err != nil {
			return err
		}
	}
	if err := checkShares(s); err != nil {
		return err
	}
	if err := checkStandbys(s); err != nil {
		return err
	}
	if err := s.split.check(s.catalog); err != nil {
		return err
	}
	finishStates(s)
	noteSharedAddresses(s)
	return nil
}

func (s *script) runStatement() error {
	tokens, err := readStatement(s.scanner, s.check.Dialect())
	if err != nil || tokens[0].EOF() {
		return err
	}
	s.offset = tokens[0].Pos.Offset
	if err := s.countStatement(s.offset); err != nil {
		return err
	}
	if err := execute(s, tokens); err != nil {
		return err
	}
	s.split = s.split.after(s.catalog, s.offset)
	return nil
}

// countStatement refuses the statement at that offset if it is one too many.
func (s *script) countStatement(at int) error {
	if s.statements++; s.statements > maxStatements {
		return failf(at, "a script may hold %d statements: split it", maxStatements)
	}
	return nil
}

func (s *script) notef(format string, args ...any) {
	note := printable(fmt.Sprintf(format, args...))
	if !s.noted[note] {
		s.noted[note] = true
		s.effects.Notes = append(s.effects.Notes, note)
	}
}
