package statement

import (
	"slices"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2/lexer"
)

// A form is one kind of statement, known by the keywords with which it starts.
type form struct {
	head []string
	// run is given the tokens after the head. It is nil if the form is refused.
	run     func(*script, []lexer.Token) error
	refusal string
}

// accept makes a form whose rest is parsed by the grammar G.
func accept[G any](head string, run func(*script, *G) error) form {
	g := sync.OnceValue(newGrammar[G])
	return form{head: strings.Fields(head), run: func(s *script, tokens []lexer.Token) error {
		tree, err := g().parse(tokens)
		if err != nil {
			return err
		}
		return run(s, tree)
	}}
}

func refuse(refusal string, heads ...string) []form {
	return each(heads, func(head string) form { return form{head: strings.Fields(head), refusal: refusal} })
}

var forms = sync.OnceValue(func() []form {
	return slices.Concat([]form{
		accept("GRANT REMOTE TO", (*script).grantRemote),
		accept("ALTER REMOTE", (*script).alterRemote),
		accept("REVOKE REMOTE FROM", (*script).revokeRemote),
		accept("CREATE PUBLICATION", (*script).createPublication),
		accept("ALTER PUBLICATION", (*script).alterPublication),
		accept("DROP PUBLICATION", (*script).dropPublication),
		accept("CREATE SUBSCRIPTION", (*script).createSubscription),
		accept("ALTER SUBSCRIPTION", (*script).alterSubscription),
		accept("DROP SUBSCRIPTION", (*script).dropSubscription),
		accept("START SUBSCRIPTION", (*script).startSubscription),
		accept("STOP SUBSCRIPTION", (*script).stopSubscription),
		accept("SYNCHRONIZE SUBSCRIPTION", (*script).synchronizeSubscription),
		accept("RESOLVE UPDATE", (*script).resolve),
		accept("ALTER RESOLVE UPDATE", (*script).alterResolve),
		accept("DROP RESOLVE UPDATE", (*script).dropResolve),
		accept("SET GLOBAL AUTOINCREMENT", (*script).setGlobalKeys),
		accept("DROP GLOBAL AUTOINCREMENT", (*script).dropGlobalKeys),
		accept("CREATE CHANNEL", (*script).createChannel),
		accept("ALTER CHANNEL", (*script).alterChannel),
		accept("DROP CHANNEL", (*script).dropChannel),
		accept("CREATE MCG", (*script).createGroup),
		accept("ALTER MCG", (*script).alterGroup),
		accept("DROP MCG", (*script).dropGroup),
		accept("CREATE MULTIPLE CONSISTENCY GROUP", (*script).createGroup),
		accept("ALTER MULTIPLE CONSISTENCY GROUP", (*script).alterGroup),
		accept("DROP MULTIPLE CONSISTENCY GROUP", (*script).dropGroup),
		accept("CREATE TARGET", (*script).createTarget),
		accept("ALTER TARGET", (*script).alterTarget),
		accept("DROP TARGET", (*script).dropTarget),
		accept("PASSTHROUGH", (*script).passThrough),
	},
		sqlRemoteForms(),
		refuse("no PASSTHROUGH is open: start one with PASSTHROUGH FOR remote, or leave this statement out", "PASSTHROUGH STOP"),
		refuse("a remote is added with GRANT REMOTE TO name, and removed with REVOKE REMOTE FROM name", "CREATE REMOTE", "DROP REMOTE"),
		refuse("a script is one transaction, and runs whole or not at all: leave this statement out",
			"BEGIN", "START TRANSACTION", "COMMIT", "ROLLBACK"),
	)
})

// shared counts the words of the head with which tokens start.
func (f form) shared(tokens []lexer.Token) int {
	n := 0
	for n < min(len(f.head), len(tokens)) && strings.EqualFold(tokens[n].Value, f.head[n]) {
		n++
	}
	return n
}

func (f form) starts(tokens []lexer.Token) bool { return f.shared(tokens) == len(f.head) }

// execute runs a statement as the form with the longest head that fits.
func (s *script) execute(tokens []lexer.Token) error {
	var best form
	for _, f := range forms() {
		if f.starts(tokens) && len(f.head) > len(best.head) {
			best = f
		}
	}
	switch {
	case best.head == nil:
		return unknownStatement(tokens)
	case best.run == nil:
		return failf(s.at, "%s", best.refusal)
	}
	return best.run(s, tokens[len(best.head):])
}

// unknownStatement tells a slip in one of our statements from other SQL.
func unknownStatement(tokens []lexer.Token) error {
	depth := slices.Max(each(forms(), func(f form) int { return f.shared(tokens) }))
	var known, accepted []string
	for _, f := range forms() {
		if f.shared(tokens) < depth {
			continue
		}
		known = append(known, f.head[depth])
		if f.run != nil && !slices.Contains(accepted, f.head[depth]) {
			accepted = append(accepted, f.head[depth])
		}
	}
	if accepted == nil {
		accepted = slices.Compact(slices.Clone(known))
	}
	t := tokens[depth]
	err := unexpected(t, accepted).suggesting(t.Value, known)
	if err.Suggestion == "" && t.Type == wordToken && depth < 2 {
		err.Cause += "; only administration statements run here, so use the database's own shell for other SQL, or PASSTHROUGH to run it at remotes"
	}
	return err
}
