package statement

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/alecthomas/participle/v2/lexer"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

const (
	maxText     = 255
	maxKeepDays = 36_500
	day         = 24 * time.Hour
)

// A remoteTerm is one clause of GRANT REMOTE or ALTER REMOTE.
type remoteTerm struct {
	Pos       lexer.Position
	Links     []linkName       `parser:"  'TYPE' @@ (',' @@)*"`
	Addresses []address        `parser:"| 'ADDRESS' @@ (',' @@)*"`
	Send      *schedule        `parser:"| 'SEND' @@"`
	Expect    *expectation     `parser:"| 'EXPECT' @@"`
	Max       *numberOrDefault `parser:"| 'MAX' 'MESSAGE' @@"`
	Blocks    *numberOrDefault `parser:"| 'KEY' ('BLOCKS' | 'BLOCK') @@"`
	Spelling  *spelling        `parser:"| 'SPELLING' @@"`
	NewKey    bool             `parser:"| @'NEW' 'KEY'"`
	Keep      *number          `parser:"| 'ONE' 'WAY' 'KEEP' @@ ('DAYS' | 'DAY') | 'TWO' 'WAY'"`
}

type linkName struct {
	Name    *name          `parser:"  @@"`
	Literal *stringLiteral `parser:"| @@"`
}

type address struct {
	Literal *stringLiteral `parser:"@@ | 'DEFAULT'"`
}

type schedule struct {
	Every *stringLiteral `parser:"  'EVERY' @@"`
	At    *stringLiteral `parser:"| 'AT' @@ | 'DEFAULT'"`
}

type expectation struct {
	Every *stringLiteral `parser:"'EVERY' @@ | 'DEFAULT'"`
}

func (e *expectation) value() (time.Duration, error) {
	if e.Every == nil {
		return 0, nil
	}
	every, ok := parseClock(e.Every.text)
	if !ok || every == 0 {
		return 0, failf(e.Every.offset, "EXPECT EVERY takes 'hh:mm' or 'hh:mm:ss' above zero, such as '48:00'; EXPECT DEFAULT ends it")
	}
	return every, nil
}

type spelling struct {
	Django   bool           `parser:"  @'DJANGO'"`
	Zone     *stringLiteral `parser:"('TIME' 'ZONE' @@)?"`
	Postgres bool           `parser:"| @'POSTGRES' | 'DEFAULT'"`
}

func (s *spelling) value() (catalog.Spelling, error) {
	switch {
	case s.Zone != nil:
		if _, found := catalog.FindZone(s.Zone.text); !found {
			return "", failf(s.Zone.offset, "there is no time zone %q: give the project's TIME_ZONE, such as 'Europe/Oslo'", s.Zone.text)
		}
		return catalog.DjangoIn(s.Zone.text), nil
	case s.Django:
		return catalog.DjangoSpelling, nil
	case s.Postgres:
		return catalog.PostgresSpelling, nil
	}
	return "", nil
}

type numberOrDefault struct {
	Number *number `parser:"@@ | 'DEFAULT'"`
}

// clauseOffsets holds where a statement gives each clause that it may give only once.
type clauseOffsets map[string]int

func (c clauseOffsets) add(clause string, pos lexer.Position) error {
	if _, twice := c[clause]; twice {
		return failf(pos.Offset, "%s is given twice: keep one", clause)
	}
	c[clause] = pos.Offset
	return nil
}

// setTerms gives the peers what the terms name, and leaves the rest.
func setTerms(s *script, peers []*catalog.Peer, terms []remoteTerm) error {
	given := clauseOffsets{}
	for _, t := range terms {
		clause := t.clause()
		if err := given.add(clause, t.Pos); err != nil {
			return err
		}
		if n := len(t.Links) + len(t.Addresses); n > 0 && n != len(peers) && len(t.Links) != 1 {
			return failf(t.Pos.Offset, "%s needs one value for each of the %d named, but has %d", clause, len(peers), n)
		}
		for i, p := range peers {
			if err := t.set(p, i); err != nil {
				return err
			}
			s.standbyOffsets[p.Name] = s.offset
			if old := s.peers[p.Name]; t.Spelling != nil && old != nil && old.Extracted {
				s.notef("%s keeps the spelling that it has, until it is extracted into a new database.", p.Name)
			}
		}
	}
	for _, p := range peers {
		if p.ExpectEvery > 0 && p.KeepDays > 0 {
			return failf(terms[0].Pos.Offset, "%s cannot be both ONE WAY and expected, since nothing from it can arrive: "+
				"give it TWO WAY or EXPECT DEFAULT", p.Name)
		}
	}
	s.addresses = append(s.addresses, mapSlice(peers, func(p *catalog.Peer) string { return p.Address })...)
	return nil
}

func (t remoteTerm) clause() string {
	switch {
	case t.Links != nil:
		return "TYPE"
	case t.Addresses != nil:
		return "ADDRESS"
	case t.Send != nil:
		return "SEND"
	case t.Expect != nil:
		return "EXPECT"
	case t.Max != nil:
		return "MAX MESSAGE"
	case t.Blocks != nil:
		return "KEY BLOCKS"
	case t.Spelling != nil:
		return "SPELLING"
	case t.NewKey:
		return "NEW KEY"
	}
	return "ONE WAY or TWO WAY"
}

// set gives the term to p, which is the statement's ith remote.
func (t remoteTerm) set(p *catalog.Peer, i int) (err error) {
	switch {
	case t.Links != nil:
		p.LinkName, err = t.Links[min(i, len(t.Links)-1)].catalogName()
	case t.Addresses != nil:
		p.Address, err = t.Addresses[i].of(p)
	case t.Send != nil:
		err = t.Send.set(&p.Terms)
	case t.Expect != nil:
		p.ExpectEvery, err = t.Expect.value()
	case t.Max != nil:
		p.MaxMessage, err = t.Max.Number.inRange("MAX MESSAGE", catalog.MinMessage, math.MaxInt32)
	case t.Blocks != nil:
		var blocks int
		blocks, err = t.Blocks.Number.inRange("KEY BLOCKS", 1, catalog.MaxSeats)
		p.KeyBlocks = int64(blocks)
	case t.Spelling != nil:
		p.Spelling, err = t.Spelling.value()
	case t.NewKey:
		err = askForKey(p, t.Pos.Offset)
	default:
		p.KeepDays, err = t.Keep.inRange("KEEP", 1, maxKeepDays)
	}
	return err
}

func askForKey(p *catalog.Peer, at int) error {
	switch {
	case !p.Extracted:
		return failf(at, "NEW KEY is for ALTER REMOTE, on a remote that has a database: %s gets a fresh key when it is extracted or invited", p.Name)
	case p.KeepDays > 0:
		return failf(at, "%s is ONE WAY, so it cannot agree a key: extract or invite it again, with --replace", p.Name)
	}
	p.NewKey++
	return nil
}

func (l linkName) typed() name {
	if l.Name != nil {
		return *l.Name
	}
	return name(*l.Literal)
}

// catalogName returns the link's name as the catalog holds it.
func (l linkName) catalogName() (string, error) {
	n := l.typed()
	folded := catalog.Fold(n.text)
	switch {
	case folded == "file", folded == "default":
		return "", nil
	case !isPlainText(folded), strings.Contains(folded, "://"):
		return "", failf(n.offset, "TYPE takes the name of a link in the configuration file, which is where its URL goes")
	}
	return folded, nil
}

func (a address) of(p *catalog.Peer) (string, error) {
	switch {
	case a.Literal == nil:
		return p.Name, nil
	case strings.Contains(a.Literal.text, "://"):
		return "", failf(a.Literal.offset,
			"ADDRESS names an inbox on a link, not a URL: set the link with `dbremote link set` or in the configuration file")
	case !isPlainText(a.Literal.text):
		return "", failf(a.Literal.offset,
			"an address takes 1 to %d bytes, with no control character and no space at either end", maxText)
	}
	return a.Literal.text, nil
}

// isPlainText reports whether text is fit to name something that people must type again.
func isPlainText(text string) bool {
	isTrimmed := text == strings.TrimFunc(text, sqltoken.IsInvisible)
	return text != "" && len(text) <= maxText && isTrimmed && !strings.ContainsFunc(text, unicode.IsControl)
}

// checkName refuses a name that is not plain text.
func checkName(n name, purpose string) error {
	if !isPlainText(n.text) {
		return failf(n.offset, "%s cannot %s: use 1 to %d bytes, with no control character and no space at either end",
			n, purpose, maxText)
	}
	return nil
}

func (s schedule) set(terms *catalog.Terms) error {
	terms.SendEvery, terms.SendAt = 0, nil
	switch {
	case s.Every != nil:
		every, ok := parseClock(s.Every.text)
		if !ok {
			return failf(s.Every.offset, "SEND EVERY takes 'hh:mm' or 'hh:mm:ss', such as '00:30' for half an hour")
		}
		terms.SendEvery = every
	case s.At != nil:
		at, ok := parseClock(s.At.text)
		if !ok || at >= day {
			return failf(s.At.offset, "SEND AT takes a time of day from '00:00' to '23:59:59'")
		}
		terms.SendAt = &at
	}
	return nil
}

// parseClock reads hh:mm or hh:mm:ss. The hours may be more than a day's.
func parseClock(text string) (time.Duration, bool) {
	fields := strings.Split(strings.TrimSpace(text), ":")
	if len(fields) < 2 || len(fields) > 3 {
		return 0, false
	}
	var total time.Duration
	for i, unit := range []time.Duration{time.Hour, time.Minute, time.Second}[:len(fields)] {
		n, err := strconv.ParseUint(fields[i], 10, 16)
		if err != nil || i > 0 && n > 59 {
			return 0, false
		}
		total += time.Duration(n) * unit
	}
	return total, true
}
