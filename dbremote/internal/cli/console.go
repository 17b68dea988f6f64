package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"example.org/dbremote/dbremote/internal/report"
)

// A console takes all output. A command's result goes to out, and the log to errOut and to a file.
type console struct {
	out, errOut   *escapingWriter
	outIsTerminal bool
	// mask takes passwords out of the log.
	mask *strings.Replacer
	// siteArguments name the site in the commands that a person is told to run.
	siteArguments []string

	mu  sync.Mutex
	bar progressBar
	// stderrLevel and fileLevel are the lowest levels that are written there.
	stderrLevel, fileLevel slog.Level
	logFile                string
	logSource              string
	// structured formats a record as JSON or text into rendered, for the log file or, if there
	// is none, for errOut. It is nil if the log is in plain sentences.
	structured slog.Handler
	rendered   strings.Builder
	// warned holds when each warning was last written.
	warned map[string]time.Time
}

func newConsole(stdout, stderr io.Writer) *console {
	c := &console{
		out: &escapingWriter{w: stdout}, errOut: &escapingWriter{w: stderr}, mask: passwordMask(nil),
		stderrLevel: slog.LevelWarn, fileLevel: slog.LevelError, warned: make(map[string]time.Time),
	}
	if c.outIsTerminal = isTerminal(stdout); isTerminal(stderr) {
		c.bar.terminal = stderr
	}
	return c
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// reportIdle tells a person at a terminal that a run had nothing to do. A log file would get that once a minute.
func (c *console) reportIdle() {
	if c.stderrLevel <= levelSummary && !c.stderrIsStructured() {
		c.stdout()
		fmt.Fprintln(c.errOut, "Nothing to receive or send.")
	}
}

// line prints one line of a command's result, or more if it has remedies.
func (c *console) line(format string, args ...any) {
	fmt.Fprintln(c.stdout(), pastable(c.complete(fmt.Sprintf(format, args...))))
}

// verbatim is line for values, in which nothing is a remedy.
func (c *console) verbatim(text string) { fmt.Fprintln(c.stdout(), oneLine(text)) }

// notes prints what a person should know, a line each.
func (c *console) notes(notes []string) {
	for _, note := range notes {
		c.line("Note: %s", note)
	}
}

// stdout returns standard output, with the progress bar out of its way. A failure
// to write there is kept for [console.finish].
func (c *console) stdout() io.Writer {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bar.clear()
	return c.out
}

// script prints text that is meant to be run again. A file or a pipe gets it exactly, since
// to escape a control character would change the string that holds it.
func (c *console) script(text string) {
	if out := c.stdout(); c.outIsTerminal {
		fmt.Fprint(out, text)
	} else if c.out.err == nil {
		_, c.out.err = io.WriteString(c.out.w, text)
	}
}

func (c *console) table(rows [][]string) {
	columns := tabwriter.NewWriter(c.stdout(), 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = oneLine(row[i])
		}
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush()
}

// indentedJSON starts every line but the first with prefix.
func indentedJSON(value any, prefix string) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(prefix, "  ")
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// finish returns an error if standard output was cut short, as by a full disk.
func (c *console) finish() error {
	c.stdout()
	if c.out.err != nil {
		return fmt.Errorf("cannot write the output: %w", c.out.err)
	}
	return nil
}

func counted[N int | int64](n N, noun string) string { return report.Counted(int64(n), noun) }
