package statement

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A Passthrough is SQL for the databases of some remotes.
type Passthrough struct {
	// Remotes are distinct, and still granted when the script ends.
	Remotes []string
	// Only is set if the SQL is not to run at this site.
	Only bool
	// Statements holds at least one, and none that begins or ends a transaction.
	Statements []SQL
}

// SQL is one statement as it was typed, without its semicolon, and where it starts in the script.
type SQL struct {
	Text         string
	Line, Column int
}

type passthroughStmt struct {
	Only        bool         `parser:"@'ONLY'? 'FOR'"`
	Subscribers *subscribers `parser:"( (?= 'SUBSCRIPTION' 'TO') 'SUBSCRIPTION' 'TO' @@"`
	Remotes     []name       `parser:"| @@ (',' @@)* )"`
}

type subscribers struct {
	Publication qualifiedName      `parser:"@@"`
	Value       *subscriptionValue `parser:"('(' @@ ')')?"`
}

func passThrough(s *script, p *passthroughStmt) error {
	remotes, err := passthroughRemotes(s, p)
	if err != nil {
		return err
	}
	statements, err := readSQL(s, p.Only)
	if err != nil {
		return err
	}
	if statements == nil {
		s.notef("A PASSTHROUGH that holds no SQL changes nothing.")
		return nil
	}
	s.effects.Passthrough = append(s.effects.Passthrough, Passthrough{Remotes: remotes, Only: p.Only, Statements: statements})
	return nil
}

func passthroughRemotes(s *script, p *passthroughStmt) ([]string, error) {
	if p.Subscribers == nil {
		remotes, err := s.remotes(p.Remotes)
		return mapSlice(remotes, func(p *catalog.Peer) string { return p.Name }), err
	}
	publication, err := s.publication(p.Subscribers.Publication)
	if err != nil {
		return nil, err
	}
	wanted := catalog.Subscription{Publication: publication.Name, Value: p.Subscribers.Value.text()}
	var remotes []string
	for _, sub := range s.catalog.Subscriptions {
		if sub.Publication == wanted.Publication && (wanted.Value == nil || sub.Value != nil && *sub.Value == *wanted.Value) {
			remotes = append(remotes, sub.Remote)
		}
	}
	if remotes == nil {
		return nil, failf(p.Subscribers.Publication.name().offset,
			"no remote subscribes to %s: name the remotes, with PASSTHROUGH FOR remote", publicationAndValue(wanted))
	}
	slices.Sort(remotes)
	return slices.Compact(remotes), nil
}

// readSQL reads the script up to and including PASSTHROUGH STOP.
func readSQL(s *script, onlyForRemotes bool) ([]SQL, error) {
	dialect := inScript(s.check.Dialect())
	if onlyForRemotes {
		dialect = s.remoteDialect
	}
	var statements []SQL
	for scanner := newScanner(dialect, s.scanner.Source, s.scanner.Offset); ; {
		q, err := readSQLStatement(scanner)
		if onlyForRemotes {
			s.remoteDialect = scanner.Dialect
		}
		switch {
		case err != nil:
			return nil, err
		case q.isStop():
			s.scanner.Offset = scanner.Offset
			return statements, nil
		case q.head == nil:
			return nil, failf(s.offset, "this PASSTHROUGH never ends: put PASSTHROUGH STOP after its SQL")
		}
		if err := q.check(); err != nil {
			return nil, err
		}
		start := q.head[0].Offset
		if err := s.countStatement(start); err != nil {
			return nil, err
		}
		s.sqlPosition.advance(scanner.Source, start)
		statements = append(statements,
			SQL{forDatabase(scanner.Dialect, scanner.Source[start:q.last.End()]), s.sqlPosition.line, s.sqlPosition.column})
	}
}

// refusedSQL says why SQL that starts with certain words cannot be passed through.
var refusedSQL = slices.Concat(
	refuse("the SQL of a PASSTHROUGH runs inside the agent's transaction, whole or not at all: leave this statement out",
		"BEGIN", "START TRANSACTION", "COMMIT", "END", "ROLLBACK", "ABORT", "SAVEPOINT", "RELEASE", "PREPARE TRANSACTION",
		"SET TRANSACTION"),
	refuse("this cannot run inside a transaction, as the SQL of a PASSTHROUGH does: "+
		"run it at each site, in the database's own shell",
		"VACUUM", "ATTACH", "DETACH"),
	refuse("CONCURRENTLY cannot run inside a transaction, as the SQL of a PASSTHROUGH does: leave that word out",
		"CREATE INDEX CONCURRENTLY", "CREATE UNIQUE INDEX CONCURRENTLY", "DROP INDEX CONCURRENTLY"),
	refuse("a PASSTHROUGH is open already: end it with PASSTHROUGH STOP and a semicolon first", "PASSTHROUGH"),
)

func (q *sqlStatement) check() error {
	first, head := q.head[0], mapSlice(q.head, grammarToken)
	for _, f := range refusedSQL {
		if f.matches(head) {
			return failf(first.Offset, "%s", f.refusal)
		}
	}
	if first.Kind != sqltoken.Word && !first.Is("(") {
		return failf(first.Offset,
			"this is not SQL: a PASSTHROUGH takes no commands of a database's shell, and its comments start with -- or /*")
	}
	return nil
}

func (q *sqlStatement) isStop() bool {
	return len(q.head) == 2 && q.head[0].Is("PASSTHROUGH") && q.head[1].Is("STOP")
}

// forgetPassthrough takes a revoked remote out of what the script has passed through so far.
func forgetPassthrough(s *script, remote string) {
	for i := range s.effects.Passthrough {
		p := &s.effects.Passthrough[i]
		p.Remotes = without(p.Remotes, remote)
	}
}
