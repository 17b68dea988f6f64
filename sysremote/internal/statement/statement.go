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

// A script is one call of Run.
type script struct {
	catalog *catalog.Catalog
	check   Checker
	effects Effects
	scanner *scanner
	// statements counts those read so far, and copied the bytes that they gave to targets.
	statements int
	copied     int64
	// place is where the last SQL of a PASSTHROUGH starts.
	place place
	// remoteDialect is that of PASSTHROUGH ONLY. It remembers if a comment has shown that comments do not nest.
	remoteDialect sqltoken.Dialect
	// at is where the running statement starts.
	at int
	// peers indexes the catalog's, since a script may name thousands.
	peers map[string]*catalog.Peer
	// changed holds, for each remote, where its claim on a publication last changed,
	// and under nil where its targets did.
	changed map[string]map[*catalog.Publication]int
	// mapped holds where each target was last created or altered.
	mapped map[*catalog.Target]int
	// apart holds the followers that could arrive apart from what they follow, and since which statement.
	apart map[following]int
	// addresses are those that the script gave to remotes.
	addresses []string
	noted     map[string]bool
}

func newScript(c *catalog.Catalog, check Checker) *script {
	s := &script{
		catalog:       c,
		check:         check,
		remoteDialect: inScript(sqltoken.Mixed()),
		peers:         map[string]*catalog.Peer{},
		changed:       map[string]map[*catalog.Publication]int{},
		mapped:        map[*catalog.Target]int{},
		noted:         map[string]bool{},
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
	s.watchFollowers(beforeScript)
	for s.scanner = newScanner(scriptDialect, text, 0); s.scanner.Offset < len(text); {
		if err := s.runStatement(); err != nil {
			return err
		}
	}
	if err := s.checkShares(); err != nil {
		return err
	}
	if err := s.checkTogether(); err != nil {
		return err
	}
	s.settleStates()
	s.noteSharedAddresses()
	return nil
}

func (s *script) runStatement() error {
	tokens, err := readStatement(s.scanner, s.check.Dialect())
	if err != nil || tokens[0].EOF() {
		return err
	}
	s.at = tokens[0].Pos.Offset
	if err := s.count(s.at); err != nil {
		return err
	}
	if err := s.execute(tokens); err != nil {
		return err
	}
	s.watchFollowers(s.at)
	return nil
}

// count refuses the statement at that place if it is one too many.
func (s *script) count(at int) error {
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
