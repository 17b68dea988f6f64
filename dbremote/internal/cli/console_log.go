package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"example.org/dbremote/conf"
	"example.org/dbremote/internal/fileperm"
)

// levelSummary is for what a run did. It is shown at a terminal, but not under cron.
const levelSummary = slog.LevelInfo + 1

// A continuous agent meets the same warning in every pass, so a warning
// is written again only after warnAgainAfter. At most warningsKept are remembered.
const (
	warnAgainAfter = time.Hour
	warningsKept   = 1000
)

// logOptions are the settings and flags that bear on the log.
type logOptions struct {
	verbose, quiet, truncate bool
	file                     string
	// database is what the log tells of, so a new log file is no more readable than that.
	database string
	format   conf.LogFormat
	// formatFromFlag is set if the format was given on the command line. One from the
	// configuration is meant for a service, so it does not apply at a terminal.
	formatFromFlag bool
}

// configure decides what is logged where. With a log file and no terminal,
// the details of -v go only to the file, since cron would mail them.
func (c *console) configure(o logOptions) error {
	if o.file != "" || o.formatFromFlag || c.bar.terminal == nil {
		c.structured = c.handlerFor(o.format)
	}
	detail := levelSummary
	if o.verbose {
		detail = slog.LevelInfo
	}
	if !o.quiet && (c.bar.terminal != nil || o.verbose && o.file == "") {
		c.stderrLevel = detail
	}
	if o.quiet || c.structured != nil && o.file == "" {
		c.bar.terminal = nil
	}
	if o.file == "" {
		return nil
	}
	mode := os.O_APPEND
	if o.truncate {
		mode = os.O_TRUNC
	}
	if err := writeLog(o.file, o.database, mode, ""); err != nil {
		return err
	}
	c.logFile, c.logSource, c.fileLevel = o.file, o.database, detail
	return nil
}

func (c *console) handlerFor(format conf.LogFormat) slog.Handler {
	options := &slog.HandlerOptions{ReplaceAttr: c.maskAttr}
	switch format {
	case conf.LogJSON:
		return slog.NewJSONHandler(&c.rendered, options)
	case conf.LogText:
		return slog.NewTextHandler(&c.rendered, options)
	}
	return nil
}

// maskAttr takes passwords out of an attribute, before its quoting could disguise them.
func (c *console) maskAttr(_ []string, attr slog.Attr) slog.Attr {
	switch level, isLevel := attr.Value.Any().(slog.Level); {
	case isLevel && level == levelSummary:
		attr.Value = slog.AnyValue(slog.LevelInfo)
	case attr.Value.Kind() == slog.KindString, attr.Value.Kind() == slog.KindAny && !isLevel:
		attr.Value = slog.StringValue(c.mask.Replace(attr.Value.String()))
	}
	return attr
}

// stderrIsStructured reports whether errOut gets JSON or key=value records, and so must get nothing else.
func (c *console) stderrIsStructured() bool { return c.structured != nil && c.logFile == "" }

// writeLog opens the file for each line, so that it can be rotated under a running agent.
func writeLog(name, database string, mode int, text string) error {
	file, err := fileperm.OpenFile(name, os.O_WRONLY|mode, database, 0o640)
	if err == nil {
		_, err = io.WriteString(&escapingWriter{w: file}, text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot write the log: %w", err)
	}
	return nil
}

func (c *console) log(level slog.Level, text string, attrs ...slog.Attr) {
	c.logger().LogAttrs(context.Background(), level, text, attrs...)
}

// logger is for messages that are whole sentences. Their attributes repeat the facts, for programs.
func (c *console) logger() *slog.Logger { return slog.New(logHandler{c, c.structured}) }

type logHandler struct {
	console *console
	// structured is the console's, with the attributes added since.
	structured slog.Handler
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= min(h.console.stderrLevel, h.console.fileLevel)
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	if h.structured != nil {
		h.structured = h.structured.WithAttrs(attrs)
	}
	return h
}

func (h logHandler) WithGroup(name string) slog.Handler {
	if h.structured != nil {
		h.structured = h.structured.WithGroup(name)
	}
	return h
}

func (h logHandler) Handle(ctx context.Context, record slog.Record) error {
	c := h.console
	c.mu.Lock()
	defer c.mu.Unlock()
	if record.Level == slog.LevelWarn && c.isRepeated(record.Message) {
		return nil
	}
	record.Message = c.complete(record.Message)
	shown, logged := c.plainLines(record)
	if h.structured != nil {
		c.rendered.Reset()
		if err := h.structured.Handle(ctx, record); err != nil {
			return err
		}
		if logged = c.rendered.String(); c.stderrIsStructured() {
			shown = logged
		}
	}
	if record.Level >= c.stderrLevel {
		c.bar.clear()
		fmt.Fprint(c.errOut, shown)
	}
	if c.logFile == "" || record.Level < c.fileLevel {
		return nil
	}
	// Replication matters more than its log, so it goes on.
	if err := writeLog(c.logFile, c.logSource, os.O_APPEND, logged); err != nil && !c.isRepeated(err.Error()) {
		fmt.Fprintf(c.errOut, "dbremote: warning: %s\n", oneLine(err.Error()))
	}
	return nil
}

// plainLines returns a record's plain lines, for errOut and for the log file.
func (c *console) plainLines(record slog.Record) (shown, logged string) {
	line, stamp := pastable(c.mask.Replace(record.Message))+"\n", record.Time.Format(time.RFC3339)+" "
	switch {
	case record.Level >= slog.LevelError:
		return "dbremote: " + line, stamp + "error: " + line
	case record.Level >= slog.LevelWarn:
		return "dbremote: warning: " + line, stamp + "warning: " + line
	}
	return line, stamp + line
}

func (c *console) isRepeated(warning string) bool {
	if time.Since(c.warned[warning]) < warnAgainAfter {
		return true
	}
	if len(c.warned) >= warningsKept {
		clear(c.warned)
	}
	c.warned[warning] = time.Now()
	return false
}
