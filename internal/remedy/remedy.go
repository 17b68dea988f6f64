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
	// at is the name that follows "run at", if any.
	at string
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
		command := Part{Text: text[from:to], Command: true, Here: found[2] < 0}
		if !command.Here && text[found[2]:found[3]] != " there" {
			command.at = text[found[2]+len(" at ") : found[3]]
		}
		parts = append(parts, Part{Text: text[:from]}, command)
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

// ForPeer is [Complete] for the commands that are to be run at a peer, or "there", in a text about that peer.
func ForPeer(peer, text string, arguments []string) string {
	out := ""
	for _, part := range Split(text) {
		if part.Command && !part.Here && (part.at == "" || part.at == peer) {
			part.Text = withArguments(part.Text, arguments)
		}
		out += part.Text
	}
	return out
}

func rewrite(text, site string, arguments []string) string {
	out := ""
	for _, part := range Split(text) {
		if !part.Here {
			out += part.Text
			continue
		}
		if site != "" {
			out = strings.TrimSuffix(strings.TrimSuffix(out, ": "), " here") + " at " + site + ": "
		}
		out += withArguments(part.Text, arguments)
	}
	return out
}

func withArguments(command string, arguments []string) string {
	added := ""
	for _, argument := range arguments {
		added += " " + Quote(argument)
	}
	// What follows a double dash belongs to another program.
	if before, after, found := strings.Cut(command, " -- "); found && !strings.ContainsAny(before, `'"`) {
		return before + added + " -- " + after
	}
	return command + added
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
