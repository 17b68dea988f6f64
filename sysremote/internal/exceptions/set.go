package exceptions

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/sqltoken"
	"example.org/dbremote/sysremote/internal/store"
)

// An assignment gives a column another value before a retry.
type assignment struct {
	column string
	value  change.Value
	// digits is how a number was written, since a real cannot hold every decimal.
	digits string
}

// parseAssignments reads texts of the form COLUMN=LITERAL. No SQL is run.
func parseAssignments(texts []string) (all []assignment, err error) {
	for _, text := range texts {
		tokens := sqltoken.Mixed().Scan(text)
		if !tokens.At(0).IsName() || !tokens.At(1).Is("=") {
			return nil, site.Usagef(`%q is not COLUMN=LITERAL, such as code='x2' or "unit price"=5`, text)
		}
		a, ok := parseLiteral(tokens.From(2))
		if a.column = tokens[0].Name(); !ok {
			return nil, site.Usagef("the value in %q is not one literal: give a number, NULL, TRUE, FALSE, x'00ff' or 'text', "+
				"and keep the shell from taking the quotes away", text)
		}
		if slices.ContainsFunc(all, func(other assignment) bool { return catalog.SameName(other.column, a.column) }) {
			return nil, site.Usagef("the column %s is set twice: keep one", a.column)
		}
		all = append(all, a)
	}
	return all, nil
}

func parseLiteral(tokens sqltoken.Tokens) (a assignment, ok bool) {
	t := tokens.At(0)
	if len(tokens) == 2 && t.Is("-", "+") && tokens[1].Kind == sqltoken.Number {
		return parseNumber(t.Text + tokens[1].Text)
	}
	switch {
	case len(tokens) != 1:
	case t.Kind == sqltoken.Number:
		return parseNumber(t.Text)
	case t.Is("NULL"):
		return assignment{value: change.NullValue()}, true
	case t.Is("TRUE", "FALSE"):
		return assignment{value: change.Bool(t.Is("TRUE"))}, true
	case t.Kind == sqltoken.String && t.Text[0] == '\'':
		return assignment{value: change.String(strings.ReplaceAll(t.Text[1:len(t.Text)-1], "''", "'"))}, true
	case t.Kind == sqltoken.Blob:
		bytes, err := hex.DecodeString(t.Text[2 : len(t.Text)-1])
		return assignment{value: change.Bytes(bytes)}, err == nil
	}
	return a, false
}

func parseNumber(text string) (a assignment, ok bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return assignment{value: change.Int(n)}, true
	}
	f, err := strconv.ParseFloat(text, 64)
	return assignment{value: change.Float(f), digits: text}, err == nil
}

// assign gives an exception's change other values.
func assign(tx *site.Tx, e *store.Exception, all []assignment) error {
	t := tx.Plan.DescribeAbove(e.TableID)
	if len(all) == 0 || t == nil {
		return nil
	}
	if len(e.New) == 0 {
		return errors.New("it is a delete, which has no value to set")
	}
	for _, a := range all {
		at := t.Column(a.column)
		if at < 0 || t.Columns[at].Computed {
			return fmt.Errorf("it has no column %s that can be set", a.column)
		}
		cell := store.Cell{Column: t.Columns[at].ID, Name: t.Columns[at].Name, Value: a.value}
		if a.digits != "" && tx.DB.Facts().Typed {
			cell.Value = change.String(a.digits)
		}
		e.New = append(slices.DeleteFunc(e.New, func(c store.Cell) bool { return c.Column == cell.Column }), cell)
	}
	return nil
}
