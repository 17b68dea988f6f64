package cli

import (
	"errors"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/dbremote/internal/suggest"
)

// version is set by a release build, with -ldflags -X.
var version string

func (a *app) rootCommand() *cobra.Command {
	root := runCommand(a)
	root.Use = "dbremote"
	root.Long = `dbremote keeps copies of a database in step between sites that are rarely online.
With no command it runs once: it receives, applies and sends.`
	root.Example = `  dbremote demo                                      # see it work
  dbremote init    -c hq.db --name hq --link ./drop  # make a database a site
  dbremote extract -c hq.db shop shop.db             # make a copy for a remote
  dbremote -c shop.db                                # run, at each site`
	root.Version = buildVersion()
	root.SetVersionTemplate("dbremote {{.Version}}\n")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(a.console.out)
	root.SetErr(a.console.errOut)
	root.SetFlagErrorFunc(flagError)
	root.Args = a.logDirectoryOrNothing
	cobra.MousetrapHelpText = ""

	flags := root.PersistentFlags()
	a.settingFlag(flags, "database", "database", "c",
		"the site's `DATABASE`: a SQLite file, a postgres:// URL, or a connection string with DBF=")
	flags.StringVar(&a.configFile, "config", "", "read settings from `FILE`")
	a.settingFlag(flags, "busy_timeout", "busy-timeout", "", "wait this `TIME` for a locked database (default 10s)")
	a.settingFlag(flags, "log_file", "log", "o", "append the log to `FILE`")
	a.settingFlag(flags, "log_format", "log-format", "", "write the log in this `FORMAT`: plain (the default), json or text")
	flags.BoolVar(&a.truncateLog, "truncate-log", false, "empty the log file first")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "show no summary and no progress, even at a terminal")
	flags.BoolFuncP("verbose", "v", "log each message", a.override("verbose"))

	root.AddCommand(
		initCommand(a), extractCommand(a), inviteCommand(a), joinCommand(a),
		runCommand(a), statusCommand(a), resendCommand(a), confirmCommand(a),
		linkCommand(a), sqlCommand(a), migrateCommand(a), inspectCommand(a), exceptionsCommand(a),
		verifyCommand(a), recoverCommand(a), promoteCommand(a), mcgCommand(a), demoCommand(a), uninstallCommand(a),
	)
	return root
}

// settingFlag adds a flag that overrides a key of the configuration. Package conf parses its value.
func (a *app) settingFlag(flags *pflag.FlagSet, key, name, short, usage string) {
	flags.FuncP(name, short, usage, a.override(key))
}

func (a *app) override(key string) func(string) error {
	return func(value string) error {
		a.overrides[key] = value
		return nil
	}
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// subcommandOrNothing refuses a word that was meant as a command.
func subcommandOrNothing(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var known []string
	for _, sub := range cmd.Commands() {
		known = append(known, sub.Name())
	}
	if meant, ok := suggest.Closest(args[0], known); ok {
		return usagef("unknown command %q: did you mean %q?", args[0], meant)
	}
	return usagef(`unknown command %q: see "%s --help"`, args[0], cmd.CommandPath())
}

func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var known []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
		if meant, ok := suggest.Closest(unknown.GetSpecifiedName(), known); ok {
			return usagef("%v: did you mean --%s?", err, meant)
		}
	}
	return usagef(`%v: see "%s --help"`, err, cmd.CommandPath())
}

// Commands returns the tree of commands, for the manual page to be made from.
func Commands() *cobra.Command {
	a := &app{console: newConsole(io.Discard, io.Discard), overrides: make(map[string]string)}
	return a.rootCommand()
}
