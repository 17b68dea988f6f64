// Package remedy writes and finds the commands in sentences that tell a person what to type.
//
// A command for this site follows "run: " or "run here: ", and one for another site "run there: " or "run at NAME: ". It goes on
// to the end of the text, or to a full stop, comma or semicolon that is outside quotes and ends a word.
// The code that words a remedy does not know how the program was started, so [Complete] adds that on the way out.
package remedy

import (
	"regexp"
	"runtime"
	"strings"
	"sync"
)

const here = "run: dbremote "

var (
	start = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\b[Rr]un(?: here|( there| at [a-z0-9_/-]+))?: (dbremote) [a-z]`)
	})
	plain = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w@%+=:,./-]*[\w/]$`) })
)

// Quote returns text as one argument for the system's shell.
func Quote(text string) string {
	switch {
	case plain().MatchString(text):
		return text
	case runtime.GOOS == "windows":
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return "'" + strings.ReplaceAll(text, "'", `'"'"'`) + "'"
}

// SQL returns the words that have a person run administration statements at this site.
func SQL(statements string) string { return here + "sql -e " + Quote(statements) }

// A Part is a piece of a text: either prose or a command.
type Part struct {
	Text    string
	Command bool
	// Here is set for a command that is to be run at this site.
	Here bool
}

// Split cuts a text into prose and commands, which alternate. It starts and ends with prose, which may be empty.
func Split(text string) (parts []Part) {
	for strings.Contains(text, ": dbremote ") {
		found := start().FindStringSubmatchIndex(text)
		if found == nil {
			break
		}
		from := found[4]
		to := from + commandLength(text[from:])
		parts = append(parts, Part{Text: text[:from]}, Part{Text: text[from:to], Command: true, Here: found[2] < 0})
		text = text[to:]
	}
	return append(parts, Part{Text: text})
}

func commandLength(text string) int {
	var quote byte
	for i := range len(text) {
		switch c, endsWord := text[i], i+1 == len(text) || text[i+1] == ' '; {
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
		case c == '\'' || c == '"':
			quote = c
		case c == '\n', endsWord && strings.IndexByte(".,;", c) >= 0:
			return i
		}
	}
	return len(text)
}

// Complete gives each of a text's commands for this site the arguments that name the site.
func Complete(text string, arguments []string) string { return rewrite(text, "", arguments) }

// At is [Complete] for a text that comes from another site. None of its commands is then taken for this site's.
func At(site, text string, arguments []string) string { return rewrite(text, site, arguments) }

func rewrite(text, site string, arguments []string) string {
	var added, out string
	for _, argument := range arguments {
		added += " " + Quote(argument)
	}
	for _, part := range Split(text) {
		if !part.Here {
			out += part.Text
			continue
		}
		if site != "" {
			out = strings.TrimSuffix(strings.TrimSuffix(out, ": "), " here") + " at " + site + ": "
		}
		// What follows a double dash belongs to another program.
		if before, after, found := strings.Cut(part.Text, " -- "); found && !strings.ContainsAny(before, `'"`) {
			out += before + added + " -- " + after
		} else {
			out += part.Text + added
		}
	}
	return out
}

// Lines breaks a text after each command, so that all from a command's start to the end of its line can be pasted.
func Lines(text string) (lines []string) {
	line := ""
	for i, part := range Split(text) {
		switch {
		case part.Command:
			lines, line = append(lines, line+part.Text), ""
		case i > 0:
			line = strings.TrimLeft(part.Text, ".,; ")
		default:
			line = part.Text
		}
	}
	if line != "" || lines == nil {
		lines = append(lines, line)
	}
	return lines
}
