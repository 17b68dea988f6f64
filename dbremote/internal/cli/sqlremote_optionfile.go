package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"example.org/dbremote/internal/textfile"
)

const maxOptionFiles = 100

// expandOptionFile puts the words of @name before rest. As in SQL Remote, a variable of that name comes before a file.
func expandOptionFile(name string, rest []string) ([]string, error) {
	text, found := os.LookupEnv(name)
	if !found {
		var err error
		if text, err = textfile.Read(name); err != nil {
			return nil, usagef("option file %v", err)
		}
	}
	words, err := optionWords(text)
	if err != nil {
		return nil, usagef("option file %s: %v", name, err)
	}
	return append(words, rest...), nil
}

// optionWords splits an option file. No error quotes it: it may hold a password.
func optionWords(text string) ([]string, error) {
	var words []string
	var branches conditionals
	continued := ""
	for i, line := range strings.Split(text+"\n", "\n") {
		line = strings.TrimSpace(line)
		var err error
		switch {
		case strings.HasPrefix(line, "#"):
			err = branches.takeDirective(strings.Fields(strings.ToLower(line)))
		case !branches.active():
		case strings.HasSuffix(line, "&"):
			continued += strings.TrimSuffix(line, "&")
		default:
			words, err = appendWords(words, continued+line)
			continued = ""
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if len(branches) > 0 {
		return nil, errors.New("an #if has no #endif")
	}
	return words, nil
}

// appendWords splits a line into words. Backslashes stay, for Windows paths. An apostrophe quotes
// only at the start of a word, since inside one it is likely part of a name.
func appendWords(words []string, line string) ([]string, error) {
	var word []rune
	var closing rune
	for _, r := range line + " " {
		switch {
		case closing != 0 && r == closing:
			closing = 0
		case closing != 0:
			word = append(word, r)
		case unicode.IsSpace(r):
			if word != nil {
				words, word = append(words, string(word)), nil
			}
		case r == '#' && word == nil:
			return words, nil
		case r == '"' || r == '“' || r == '\'' && word == nil:
			closing, word = map[rune]rune{'"': '"', '“': '”', '\'': '\''}[r], append([]rune{}, word...)
		case r == '–' && word == nil: // A manual's typeset dash, pasted.
			word = append(word, '-')
		default:
			word = append(word, r)
		}
	}
	if closing != 0 {
		return nil, errors.New("a quote is not closed")
	}
	return words, nil
}

// conditionals are the open #if blocks, by which SQL Anywhere's tools share one file.
type conditionals []conditional

// A conditional says whether its present branch counts, and whether any has.
type conditional struct{ active, taken bool }

func (c conditionals) active() bool {
	return !slices.ContainsFunc(c, func(block conditional) bool { return !block.active })
}

// takeDirective takes the words of a line that starts with "#". Most such lines are comments.
func (c *conditionals) takeDirective(words []string) error {
	directive, holds := words[0], true
	switch {
	case (directive == "#if" || directive == "#elif") && len(words) == 2:
		holds = slices.Contains(strings.Split(strings.TrimPrefix(words[1], "tool="), ","), "dbremote")
	case (directive == "#else" || directive == "#endif") && len(words) == 1:
	default:
		return nil
	}
	if directive == "#if" {
		*c = append(*c, conditional{})
	}
	last := len(*c) - 1
	switch {
	case last < 0:
		return fmt.Errorf("%s has no #if", directive)
	case directive == "#endif":
		*c = (*c)[:last]
	default:
		block := &(*c)[last]
		block.active, block.taken = holds && !block.taken, holds || block.taken
	}
	return nil
}
