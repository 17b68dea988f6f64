package statement

import (
	"slices"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2/lexer"
)

// A statementType is one kind of statement, known by the keywords with which it starts.
type statementType struct {
	keywords []string
	// run is given the tokens after the keywords. It is nil if the statement is always refused.
	run     func(*script, []lexer.Token) error
	refusal string
}

// accept makes a statement type whose other tokens the grammar G parses.
func accept[G any](keywords string, run func(*script, *G) error) statementType {
	g := sync.OnceValue(newGrammar[G])
	return statementType{keywords: strings.Fields(keywords), run: func(s *script, tokens []lexer.Token) error {
		tree, err := g().parse(tokens)
		if err != nil {
			return err
		}
		return run(s, tree)
	}}
}

func refuse(refusal string, starts ...string) []statementType {
	return mapSlice(starts, func(keywords string) statementType {
		return statementType{keywords: strings.Fields(keywords), refusal: refusal}
	})
}

var statementTypes = sync.OnceValue(func() []statementType {
	return slices.Concat([]statementType{
		accept("GRANT REMOTE TO", grantRemote),
		accept("ALTER REMOTE", alterRemote),
		accept("REVOKE REMOTE FROM", revokeRemote),
		accept("GRANT STANDBY TO", grantStandby),
		accept("REVOKE STANDBY FROM", revokeStandby),
		accept("CREATE PUBLICATION", createPublication),
		accept("ALTER PUBLICATION", alterPublication),
		accept("DROP PUBLICATION", dropPublication),
		accept("CREATE SUBSCRIPTION", createSubscription),
		accept("ALTER SUBSCRIPTION", alterSubscription),
		accept("DROP SUBSCRIPTION", dropSubscription),
		accept("START SUBSCRIPTION", startSubscription),
		accept("STOP SUBSCRIPTION", stopSubscription),
		accept("SYNCHRONIZE SUBSCRIPTION", synchronizeSubscription),
		accept("RESOLVE UPDATE", setRule),
		accept("ALTER RESOLVE UPDATE", alterRule),
		accept("DROP RESOLVE UPDATE", dropRule),
		accept("SET GLOBAL AUTOINCREMENT", setGlobalKeys),
		accept("DROP GLOBAL AUTOINCREMENT", dropGlobalKeys),
		accept("CREATE CHANNEL", createChannel),
		accept("ALTER CHANNEL", alterChannel),
		accept("DROP CHANNEL", dropChannel),
		accept("CREATE MCG", createGroup),
		accept("ALTER MCG", alterGroup),
		accept("DROP MCG", dropGroup),
		accept("CREATE MULTIPLE CONSISTENCY GROUP", createGroup),
		accept("ALTER MULTIPLE CONSISTENCY GROUP", alterGroup),
		accept("DROP MULTIPLE CONSISTENCY GROUP", dropGroup),
		accept("CREATE TARGET", createTarget),
		accept("ALTER TARGET", alterTarget),
		accept("DROP TARGET", dropTarget),
		accept("DECLARE TABLE", declareTableRenamed),
		accept("DECLARE COLUMN", declareColumnRenamed),
		accept("DECLARE REBUILD", declareRebuildFinished),
		accept("SET USER_VERSION", setUserVersion),
		accept("PASSTHROUGH", passThrough),
	},
		sqlRemoteStatementTypes(),
		refuse("no PASSTHROUGH is open: start one with PASSTHROUGH FOR remote, or leave this statement out", "PASSTHROUGH STOP"),
		refuse("a remote is added with GRANT REMOTE TO name, and removed with REVOKE REMOTE FROM name",
			"CREATE REMOTE", "DROP REMOTE"),
		refuse("a script is one transaction, and runs whole or not at all: leave this statement out",
			"BEGIN", "START TRANSACTION", "COMMIT", "ROLLBACK"),
	)
})

// matchedKeywords counts the keywords with which tokens start.
func (f statementType) matchedKeywords(tokens []lexer.Token) int {
	n := 0
	for n < min(len(f.keywords), len(tokens)) && strings.EqualFold(tokens[n].Value, f.keywords[n]) {
		n++
	}
	return n
}

func (f statementType) matches(tokens []lexer.Token) bool {
	return f.matchedKeywords(tokens) == len(f.keywords)
}

// execute runs a statement as the type with the most keywords that match.
func execute(s *script, tokens []lexer.Token) error {
	var best statementType
	for _, f := range statementTypes() {
		if f.matches(tokens) && len(f.keywords) > len(best.keywords) {
			best = f
		}
	}
	switch {
	case best.keywords == nil:
		return unknownStatement(tokens)
	case best.run == nil:
		return failf(s.offset, "%s", best.refusal)
	}
	return best.run(s, tokens[len(best.keywords):])
}

// unknownStatement tells a typo in one of our statements from other SQL.
func unknownStatement(tokens []lexer.Token) error {
	depth := slices.Max(mapSlice(statementTypes(), func(f statementType) int { return f.matchedKeywords(tokens) }))
	var known, accepted []string
	for _, f := range statementTypes() {
		if f.matchedKeywords(tokens) < depth {
			continue
		}
		known = append(known, f.keywords[depth])
		if f.run != nil && !slices.Contains(accepted, f.keywords[depth]) {
			accepted = append(accepted, f.keywords[depth])
		}
	}
	if accepted == nil {
		accepted = slices.Compact(slices.Clone(known))
	}
	t := tokens[depth]
	err := unexpected(t, accepted).suggesting(t.Value, known)
	if err.Suggestion == "" && t.Type == wordToken && depth < 2 {
		err.Cause += "; only administration statements run here, " +
			"so use the database's own shell for other SQL, or PASSTHROUGH to run it at remotes"
	}
	return err
}
