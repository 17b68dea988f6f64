// Package cli is the command line of dbremote.
//
// [Main] translates SQL Remote's style of arguments (sqlremote.go), and has cobra run one of the commands,
// each of which has a cmd_*.go file. They share an app, which holds the settings and opens the site, and
// its console, through which all output goes. exit.go turns the errors into an exit status.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"example.org/dbremote/conf"
	"example.org/dbremote/internal/textfile"
	"example.org/dbremote/sysremote"
)

// An app is what the commands share during one invocation.
type app struct {
	stdin   io.Reader
	console *console

	// These are filled by flags. overrides are settings, by their keys in the configuration file.
	configFile  string
	overrides   map[string]string
	quiet       bool
	truncateLog bool

	config *conf.Config
}

// Main runs a command line and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal ends the work cleanly. A second one kills, which is safe too.
	context.AfterFunc(ctx, stop)

	a := &app{stdin: stdin, console: newConsole(stdout, stderr), overrides: make(map[string]string)}
	root := a.rootCommand()
	args, err := translateSQLRemote(root, args)
	if err == nil {
		a.console.mask = passwordMask(args)
		root.SetArgs(args)
		err = root.ExecuteContext(ctx)
	}
	return a.exit(err)
}

// loadConfig reads the settings and sets up the output that they ask for.
func (a *app) loadConfig() (err error) {
	if a.config, err = conf.Load(conf.Sources{File: a.configFile, Flags: a.overrides}); err != nil {
		return err
	}
	a.console.siteArguments = a.siteArguments()
	if sameFile(a.config.LogFile, a.config.Database) {
		return usagef("the log file is the database itself, which a log would ruin: name another with -o")
	}
	_, fromFlag := a.overrides["log_format"]
	return a.console.configure(logOptions{
		verbose: a.config.Verbose, quiet: a.quiet, format: a.config.LogFormat, formatFromFlag: fromFlag,
		file: a.config.LogFile, database: a.config.Database, truncate: a.truncateLog,
	})
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, secondErr := os.Stat(b)
	return err == nil && secondErr == nil && os.SameFile(first, second)
}

// needDatabase loads the settings, which must name a database.
func (a *app) needDatabase() error {
	if err := a.loadConfig(); err != nil {
		return err
	}
	if a.config.Database == "" {
		return usagef(`no database was named: give -c with a SQLite file or a postgres:// URL, or see "dbremote --help"`)
	}
	return nil
}

type accessMode bool

const (
	reading accessMode = true
	writing accessMode = false
)

func (a *app) siteOptions(readOnly accessMode) sysremote.Options {
	return sysremote.Options{
		ReadOnly: bool(readOnly), BusyTimeout: a.config.BusyTimeout, MaxUnpacked: a.config.MaxUnpacked,
		Logger: a.console.logger(), Progress: a.console.progress, Version: buildVersion(), Arguments: a.console.siteArguments,
	}
}

// withSite opens the site that the settings name, for the length of work.
func (a *app) withSite(how accessMode, work func(*sysremote.Site) error) error {
	if err := a.needDatabase(); err != nil {
		return err
	}
	return a.useOwnSite(a.siteOptions(how), work)
}

func useSite(database string, options sysremote.Options, work func(*sysremote.Site) error) error {
	site, err := sysremote.Open(database, options)
	if err != nil {
		return err
	}
	if err := work(site); err != nil {
		_ = site.Close() // The first error is the one that says what to do.
		return err
	}
	return site.Close()
}

// readText reads a file, or standard input for "-". source says which, for use in an error.
func (a *app) readText(file string) (source, text string, err error) {
	if file != "-" {
		text, err = textfile.ReadVerbatim(file)
		return file, text, err
	}
	if text, err = textfile.Decode(a.stdin); err != nil {
		err = fmt.Errorf("standard input: %w", err)
	}
	return "standard input", text, err
}

// argumentCount checks the number of a command's arguments. A most of -1 is no limit.
func argumentCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usagef("too few arguments: the form is %q", cmd.UseLine())
		case most >= 0 && len(args) > most:
			return usagef("too many arguments: the form is %q", cmd.UseLine())
		}
		return nil
	}
}

// printReport prints what was made, and then what a person should know about it.
func (a *app) printReport(report *sysremote.Report, format string, args ...any) {
	if !a.quiet {
		a.console.line(format, args...)
	}
	a.console.notes(report.Caveats)
	if report.Statements != "" {
		a.console.script(report.Statements)
	}
}
