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

// A console takes all output: answers go to out, and the log to errOut and a file.
type console struct {
	out, errOut *harmlessWriter
	// watched is set if out is a terminal.
	watched bool
	// mask takes passwords out of the log.
	mask *strings.Replacer

	mu            sync.Mutex
	bar           progressBar
	shown, logged slog.Level
	logFile       string
	logSource     string
	// structured writes a record to rendered, in the format asked for. It is nil for plain sentences.
	// It serves the log file or, if there is none, errOut.
	structured slog.Handler
	rendered   strings.Builder
	warned     map[string]time.Time
}

func newConsole(stdout, stderr io.Writer) *console {
	c := &console{
		out: &harmlessWriter{w: stdout}, errOut: &harmlessWriter{w: stderr}, mask: passwordMask(nil),
		shown: slog.LevelWarn, logged: slog.LevelError, warned: make(map[string]time.Time),
	}
	if c.watched = isTerminal(stdout); isTerminal(stderr) {
		c.bar.terminal = stderr
	}
	return c
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// idle answers a person who is watching. In a log file it would be noise, once a minute.
func (c *console) idle() {
	if c.shown <= levelSummary && !c.showsRecords() {
		c.answer()
		fmt.Fprintln(c.errOut, "Nothing to receive or send.")
	}
}

// line prints one line of a command's answer.
func (c *console) line(format string, args ...any) {
	fmt.Fprintln(c.answer(), oneLine(fmt.Sprintf(format, args...)))
}

// answer returns standard output, with the progress bar out of its way. A failure
// to write there is kept for [console.finish].
func (c *console) answer() io.Writer {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bar.clear()
	return c.out
}

// script prints text that is meant to be run again. A file or a pipe gets it exactly, since
// to spell out a control character would change the string that holds it.
func (c *console) script(text string) {
	if out := c.answer(); c.watched {
		fmt.Fprint(out, text)
	} else if c.out.err == nil {
		_, c.out.err = io.WriteString(c.out.w, text)
	}
}

func (c *console) table(rows [][]string) {
	columns := tabwriter.NewWriter(c.answer(), 0, 0, 2, ' ', 0)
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

// finish reports an answer that was cut short, as by a full disk.
func (c *console) finish() error {
	c.answer()
	if c.out.err != nil {
		return fmt.Errorf("cannot write the output: %w", c.out.err)
	}
	return nil
}

func counted(n int64, noun string) string { return report.Counted(n, noun) }
