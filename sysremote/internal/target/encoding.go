package target

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/codepage"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/spelling"
)

// A textConverter turns a source's text into UTF-8, from which the engine stores it in the database's own encoding.
// It turns [catalog.Money] into its amount, which is the same in a column of any type.
type textConverter struct {
	source *catalog.Table
	// pages has the true encoding of each column, or nil.
	pages []*codepage.Page
	// declared is the encoding of the source's database, unless that is Unicode. The database has converted its
	// text from that to UTF-8, which must be undone to get at the bytes that a CODEPAGE describes.
	declared *codepage.Page
	// needsUTF8 is set if this database would garble text that is not valid UTF-8.
	needsUTF8   bool
	nothingToDo bool
}

func newTextConverter(db engine.Targets, def *catalog.TargetDefinition) (*textConverter, error) {
	own, err := db.Encoding()
	if err != nil {
		return nil, err
	}
	// An unpaired surrogate is not valid UTF-8, but it can go from one database in UTF-16 to another.
	needsUTF8 := strings.HasPrefix(own, "UTF-16") && !strings.HasPrefix(def.Encoding, "UTF-16")
	c := &textConverter{source: def.Source, needsUTF8: needsUTF8, nothingToDo: !needsUTF8}
	c.pages = make([]*codepage.Page, len(def.Source.Columns))
	for i, column := range def.Source.Columns {
		if _, isMoney := column.Meaning.MoneyDecimals(); isMoney {
			c.nothingToDo = false
		}
		name := codePageOf(def, column.ID)
		if name == "" {
			continue
		}
		if c.pages[i], err = codepage.Lookup(name); err == nil && !strings.HasPrefix(def.Encoding, "UTF-") {
			c.declared, err = codepage.Lookup(def.Encoding)
		}
		if c.nothingToDo = false; err != nil {
			return nil, &engine.ConstraintError{Reason: err.Error()}
		}
	}
	return c, nil
}

// convert returns a row with some of its columns converted. It does not change the row that it is given.
func (c *textConverter) convert(row change.Row, columns []int) (change.Row, *engine.ConstraintError) {
	if c.nothingToDo || row == nil {
		return row, nil
	}
	row = slices.Clone(row)
	for _, i := range columns {
		if decimals, isMoney := c.source.Columns[i].Meaning.MoneyDecimals(); isMoney {
			row[i] = spelling.Amount(row[i], decimals)
		}
		var err error
		if row[i], err = c.value(c.pages[i], row[i]); err != nil {
			return nil, &engine.ConstraintError{Reason: fmt.Sprintf("the column %s cannot be converted: %v", c.source.Columns[i].Name, err)}
		}
	}
	return row, nil
}

var errNotUTF8 = errors.New("it is not UTF-8, and no CODEPAGE says what it is")

func (c *textConverter) value(page *codepage.Page, v change.Value) (_ change.Value, err error) {
	raw, isText := v.Bytes(), v.Kind() == change.Text
	switch {
	case page == nil && c.needsUTF8 && isText && !utf8.ValidString(raw):
		return v, errNotUTF8
	case page == nil || !isText && v.Kind() != change.Blob:
		return v, nil
	case isText && c.declared != nil:
		if raw, err = c.declared.Encode(raw); err != nil {
			return v, err
		}
	}
	text, err := page.Decode(raw)
	return change.String(text), err
}
