package sqltoken

// A Reference is a name in an expression that stands where a column may.
type Reference struct {
	Token
	// Qualifier is the name before the dot, as in table.column, or a token of the kind [End].
	Qualifier Token
	// first and last are the positions of its tokens, qualifiers included.
	first, last int
}

// binaryKeywords stand between two operands.
var binaryKeywords = []string{
	"AND", "OR", "IS", "IN", "LIKE", "ILIKE", "GLOB", "REGEXP", "MATCH", "ESCAPE", "BETWEEN", "WHEN", "THEN", "ELSE", "FROM",
}

// References returns the references of an expression that has no subquery. Operands and operators take turns, and
// only an operand can be a column. That tells a column called "end" or "text" from the keyword and the type.
// TRUE and FALSE are among them, since in SQLite a column of that name hides the constant.
func (ts Tokens) References() []Reference {
	f := referenceFinder{tokens: ts}
	for wantsOperand := true; f.at < len(ts); {
		if wantsOperand {
			wantsOperand = f.operand()
		} else {
			wantsOperand = f.operator()
		}
	}
	return f.found
}

// Rewrite returns an expression with each reference, qualifiers included, replaced by what with returns.
func (ts Tokens) Rewrite(with func(Reference) string) string {
	var out Tokens
	done := 0
	for _, r := range ts.References() {
		out = append(append(out, ts[done:r.first]...), Token{Text: with(r), Spaced: true})
		if done = r.last + 1; done < len(ts) && ts[done].Kind != Symbol && !ts[done].Spaced {
			out[len(out)-1].Text += " "
		}
	}
	return append(out, ts[done:]...).String()
}

// A referenceFinder walks through an expression. Its steps report whether an operand comes next.
type referenceFinder struct {
	tokens Tokens
	at     int
	found  []Reference
}

func (f *referenceFinder) peek(n int) Token { return f.tokens.At(f.at + n) }

func (f *referenceFinder) operand() bool {
	t, next := f.peek(0), f.peek(1)
	operandFollows := next.Kind != Symbol && !next.Is("COLLATE") && (next.Is("FROM") || !next.Is(binaryKeywords...))
	switch {
	case t.Is("NOT", "CASE", "WHEN", "DISTINCT", "FROM") && len(f.tokens) > 1:
	case t.Is("BOTH", "LEADING", "TRAILING") && f.peek(-2).Is("TRIM") && operandFollows:
	case t.Is("SYMMETRIC", "ASYMMETRIC") && f.peek(-1).Is("BETWEEN") && operandFollows:
	case t.IsName() && !t.Is("NULL", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"):
		f.name()
		return false
	default:
		f.at++
		return !t.EndsOperand()
	}
	f.at++
	return true
}

// name reads a name that stands as an operand, and records it if it is a column's.
func (f *referenceFinder) name() {
	first, isDatePart := f.at, f.peek(-2).Is("EXTRACT") && f.peek(-1).Is("(")
	f.skipDottedName()
	last, next := f.peek(-1), f.peek(0)
	isCall := next.Is("(") || next.Is("[") && last.Is("ARRAY")
	isTypeOfLiteral := next.Kind == String || next.Is("WITH", "WITHOUT", "PRECISION", "VARYING")
	isArgumentName := next.Is("=") && f.peek(1).Is(">") || next.Is(":") && f.peek(1).Is("=")
	if isDatePart || isCall || isTypeOfLiteral || isArgumentName {
		return
	}
	r := Reference{Token: last, first: first, last: f.at - 1}
	if r.last > first {
		r.Qualifier = f.peek(-3)
	}
	f.found = append(f.found, r)
}

func (f *referenceFinder) skipDottedName() {
	if !f.peek(0).IsName() {
		return
	}
	for f.at++; f.peek(0).Is(".") && f.peek(1).IsName(); {
		f.at += 2
	}
}

func (f *referenceFinder) operator() bool {
	t := f.peek(0)
	f.at++
	switch {
	case t.Is("::", ".", "AS", "COLLATE"):
		f.skipDottedName() // A type, a field or a collation.
		return false
	case t.Kind == Symbol:
		return !t.EndsOperand()
	case t.Is("SIMILAR"):
		return !f.peek(0).Is("TO")
	case t.Is("TO"):
		return f.peek(-2).Is("SIMILAR")
	case t.Is("ZONE"):
		return f.peek(-3).Is("AT")
	}
	return t.Is(binaryKeywords...) || t.Is("FOR", "PLACING")
}
