package sqltoken

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Scanner reads tokens from Source, starting at Offset. Any text can be scanned, and a copy of a Scanner reads ahead.
type Scanner struct {
	Dialect
	Source string
	Offset int
	// last is the latest token other than a space or a comment.
	last Token
	// subscripts counts the brackets that are open.
	subscripts int
}

// All yields every token of sql, spaces and comments too. Their texts add up to sql.
func (d Dialect) All(sql string) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		for s := (Scanner{Dialect: d, Source: sql}); s.Offset < len(sql); {
			if !yield(s.step()) {
				return
			}
		}
	}
}

// Scan returns the tokens of sql, without spaces and comments. As in SQLite, a comment may be left open at the end.
func (d Dialect) Scan(sql string) (tokens Tokens) {
	for t := range d.All(sql) {
		if !t.IsBlank() && !strings.HasPrefix(t.Text, "/*") {
			tokens = append(tokens, t)
		}
	}
	return tokens
}

// Next returns the next token other than a space or a comment. After the last, its kind is [End].
func (s *Scanner) Next() Token {
	for {
		if t := s.step(); !t.IsBlank() {
			return t
		}
	}
}

// Peek returns what Next would.
func (s *Scanner) Peek() Token {
	ahead := *s
	t := ahead.Next()
	// To find out again that comments do not nest would take a pass over the whole source each time.
	s.NestedComments = ahead.NestedComments
	return t
}

func (s *Scanner) step() Token {
	t := Token{Offset: s.Offset, Spaced: s.Offset > s.last.End()}
	rest := s.Source[s.Offset:]
	if rest == "" {
		return t
	}
	var length int
	if t.Kind, length = s.measure(rest); length == neverEnds {
		t.Kind, length = Unclosed, len(rest)
	}
	t.Text = rest[:length]
	s.Offset += length
	if t.IsBlank() {
		return t
	}
	if t.Is("[") {
		s.subscripts++
	} else if t.Is("]") && s.subscripts > 0 {
		s.subscripts--
	}
	s.last = t
	return t
}

// neverEnds stands for the length of a quote or a comment that is not closed.
const neverEnds = -1

// measure returns the kind and the length of the token with which text starts.
func (s *Scanner) measure(text string) (Kind, int) {
	if n := span(text, s.isSpace); n > 0 {
		return Space, n
	}
	switch c := text[0]; {
	case strings.HasPrefix(text, "--"), s.SlashComments && strings.HasPrefix(text, "//"):
		return Comment, s.lineLength(text)
	case strings.HasPrefix(text, "/*"):
		return Comment, s.commentLength(text)
	case c == '\'':
		return String, s.stringEnd(text, 0, false)
	case c == '"', c == '`' && s.BacktickNames:
		return Quoted, quoteEnd(text, 0, false)
	case c == '[' && s.BracketNames && !s.atSubscript():
		return Quoted, endOf("]", text, 1)
	case hasPrefixFold(text, "x'"):
		return Blob, s.stringEnd(text, 1, false)
	case s.EscapeStrings && hasPrefixFold(text, "e'"):
		return String, s.stringEnd(text, 1, true)
	case s.UnicodeEscapes && hasPrefixFold(text, "u&'"):
		return String, s.escapeClauseEnd(text, s.stringEnd(text, 2, false))
	case s.UnicodeEscapes && hasPrefixFold(text, `u&"`):
		return Quoted, s.escapeClauseEnd(text, quoteEnd(text, 2, false))
	case s.DollarQuotes && dollarTag(text) != "":
		tag := dollarTag(text)
		return String, endOf(tag, text, len(tag))
	}
	return s.measureUnquoted(text)
}

func (s *Scanner) measureUnquoted(text string) (Kind, int) {
	c, isSign := text[0], strings.IndexByte(s.ParameterSigns, text[0]) >= 0
	switch {
	case strings.HasPrefix(text, "::"):
		return Symbol, len("::")
	case s.ColonParameters && strings.HasPrefix(text, `:"`):
		return Parameter, quoteEnd(text, 1, false)
	case s.ColonParameters && c == ':' && s.startsName(text[1:]), isSign && (c == '?' || span(text[1:], s.inWord) > 0):
		return Parameter, 1 + span(text[1:], s.inWord)
	case !s.DigitsStartNames && startsWithDigit(strings.TrimPrefix(text, ".")):
		return Number, s.numberLength(text)
	}
	if n := span(text, s.inWord); n > 0 {
		return Word, n
	}
	return Symbol, 1
}

// atSubscript tells tags[1] and ARRAY [1] from a [quoted name].
func (s *Scanner) atSubscript() bool {
	followsValue := s.last.Kind == Parameter || s.last.End() == s.Offset && s.last.EndsOperand()
	return s.Subscripts && (s.subscripts > 0 || s.last.Is("ARRAY") || followsValue)
}

func (d *Dialect) lineLength(text string) int {
	return span(text, func(r rune) bool { return r != '\n' && (r != '\r' || !d.ReturnEndsComment) })
}

func (s *Scanner) commentLength(text string) int {
	if !s.NestedComments {
		return endOf("*/", text, len("/*"))
	}
	for i, depth := 0, 0; i < len(text); i++ {
		if strings.HasPrefix(text[i:], "/*") {
			i, depth = i+1, depth+1
		} else if strings.HasPrefix(text[i:], "*/") {
			if i, depth = i+1, depth-1; depth == 0 {
				return i + 1
			}
		}
	}
	if !s.FlatComments {
		return neverEnds
	}
	s.NestedComments = false
	return s.commentLength(text)
}

// stringEnd returns where the string that opens at text[start] ends, with all its continuations.
func (d *Dialect) stringEnd(text string, start int, backslashes bool) int {
	for {
		end := quoteEnd(text, start, backslashes)
		if end == neverEnds || !d.ContinuedStrings {
			return end
		}
		start = end + span(text[end:], isPlainSpace)
		for strings.HasPrefix(text[start:], "--") {
			start += d.lineLength(text[start:])
			start += span(text[start:], isPlainSpace)
		}
		if !strings.HasPrefix(text[start:], "'") || !strings.ContainsAny(text[end:start], "\r\n") {
			return end
		}
	}
}

// escapeClauseEnd returns where the UESCAPE '!' after text[:end] ends, or end if there is none.
func (d *Dialect) escapeClauseEnd(text string, end int) int {
	if end == neverEnds {
		return end
	}
	ahead := Scanner{Dialect: *d, Source: text, Offset: end}
	ahead.UnicodeEscapes = false // A run of such strings must not recurse.
	if ahead.Next().Is("UESCAPE") && ahead.Next().Kind == String {
		return ahead.Offset
	}
	return end
}

// quoteEnd returns where the quote that opens at text[start] ends. Inside it, a doubled quote stands for itself.
func quoteEnd(text string, start int, backslashes bool) int {
	for i, quote := start+1, text[start]; i < len(text); i++ {
		switch {
		case backslashes && text[i] == '\\', text[i] == quote && i+1 < len(text) && text[i+1] == quote:
			i++
		case text[i] == quote:
			return i + 1
		}
	}
	return neverEnds
}

// endOf returns the offset after the first closer in text[start:].
func endOf(closer, text string, start int) int {
	if i := strings.Index(text[start:], closer); i >= 0 {
		return start + i + len(closer)
	}
	return neverEnds
}

// dollarTag returns the $$ or $tag$ with which text starts, or "".
func dollarTag(text string) string {
	if text[0] != '$' || startsWithDigit(text[1:]) {
		return ""
	}
	n := 1 + span(text[1:], func(r rune) bool { return r != '$' && isWordRune(r) })
	if !strings.HasPrefix(text[n:], "$") {
		return ""
	}
	return text[:n+1]
}

// numberLength takes in any letters too, as in 0x1F and 1e-5. The database says whether they make a number.
func (d *Dialect) numberLength(text string) int {
	inNumber := func(r rune) bool { return r == '.' || d.inWord(r) }
	n := span(text, inNumber)
	atExponent := text[n-1]|0x20 == 'e' && !hasPrefixFold(text, "0x")
	if atExponent && n < len(text) && (text[n] == '+' || text[n] == '-') && startsWithDigit(text[n+1:]) {
		n += 1 + span(text[n+1:], inNumber)
	}
	return n
}

func (d *Dialect) startsName(text string) bool {
	return span(text, d.inWord) > 0 && text[0] != '$' && !startsWithDigit(text)
}

func (d *Dialect) inWord(r rune) bool {
	// Persian and Indic words hold these two, so they are spaces only between words.
	const nonJoiner, joiner = '\u200c', '\u200d'
	return isWordRune(r) && (!d.InvisibleSpaces || !IsInvisible(r) || r == nonJoiner || r == joiner)
}

func (d *Dialect) isSpace(r rune) bool {
	return isPlainSpace(r) || r == '\ufeff' || d.InvisibleSpaces && IsInvisible(r)
}

// IsInvisible reports whether r is a space or something else that editors leave unseen: a zero-width
// space, the byte order mark of a file that was appended, or the Ctrl-Z with which DOS ends a file.
func IsInvisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || r == '\x1a' }

func isPlainSpace(r rune) bool { return r == ' ' || '\t' <= r && r <= '\r' }

// isWordRune goes by the databases, to which every character beyond ASCII is a letter.
func isWordRune(r rune) bool {
	return r >= utf8.RuneSelf || r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r)
}

func startsWithDigit(text string) bool { return text != "" && '0' <= text[0] && text[0] <= '9' }

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// span measures the start of text in which every character is wanted.
func span(text string, wanted func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, wanted))
}
