package cli

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.org/dbremote/conf"
	"example.org/dbremote/sysremote"
)

func exceptionsCommand(a *app) *cobra.Command {
	var asJSON bool
	var f sysremote.ExceptionFilter
	cmd := &cobra.Command{
		Use:   "exceptions",
		Short: "List what lost a conflict or is held",
		Long: `Lists the values that lost a conflict, and the changes that are held because they
could not be applied. Each stays until it is retried or discarded.`,
		Example: `  dbremote exceptions -c hq.db
  dbremote exceptions -c hq.db --at shop
  dbremote exceptions -c hq.db retry 12 13
  dbremote exceptions -c hq.db discard --from shop --before 30d`,
		Args: subcommandOrNothing,
		RunE: func(*cobra.Command, []string) error {
			return a.withSite(reading, func(site *sysremote.Site) error { return listExceptions(a.console, site, f, asJSON) })
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	flags := cmd.PersistentFlags()
	// An empty value, as from a variable that is not set, must not turn a filter into none.
	nameFlag := func(field *string, name, usage string) {
		flags.Func(name, usage, func(text string) error {
			if *field = text; text == "" {
				return errors.New("it is empty")
			}
			return nil
		})
	}
	nameFlag(&f.At, "at", "those of `REMOTE`, as it has last reported them; a retry or a discard is sent there")
	nameFlag(&f.From, "from", "only those whose values were written at `PEER`")
	nameFlag(&f.Table, "table", "only those of the table `NAME`")
	flags.Func("before", "only those older than this `AGE`, such as 30d", func(text string) error {
		age, err := conf.ParseDuration(text, 0)
		f.Before = time.Now().Add(-age)
		return err
	})
	cmd.AddCommand(retryCommand(a, &f), discardCommand(a, &f))
	return cmd
}

func retryCommand(a *app, f *sysremote.ExceptionFilter) *cobra.Command {
	var set []string
	cmd := &cobra.Command{
		Use:   "retry [ID...]",
		Short: "Apply exceptions' values after all",
		Long:  "Applies the exceptions with these ids, or all that a filter picks: all of them, or none.",
		Example: `  dbremote exceptions -c hq.db retry 12 --set "code='x2'"
  dbremote exceptions -c hq.db retry --at shop --table invoice`,
		RunE: func(cmd *cobra.Command, ids []string) error {
			return actOnExceptions(a, *f, ids, "retry", "Applied", func(site *sysremote.Site, f sysremote.ExceptionFilter) (int, error) {
				return site.RetryMatching(cmd.Context(), f, set...)
			})
		},
	}
	cmd.Flags().StringArrayVar(&set, "set", nil, "write `COLUMN=LITERAL` in place of the exception's value (may be repeated)")
	return cmd
}

func discardCommand(a *app, f *sysremote.ExceptionFilter) *cobra.Command {
	return &cobra.Command{
		Use:   "discard [ID...]",
		Short: "Forget exceptions for good",
		Long:  "Forgets the exceptions with these ids, or all that a filter picks.",
		Example: `  dbremote exceptions -c hq.db discard 12 13
  dbremote exceptions -c hq.db discard --from shop --before 30d`,
		RunE: func(cmd *cobra.Command, ids []string) error {
			return actOnExceptions(a, *f, ids, "discard", "Discarded", func(site *sysremote.Site, f sysremote.ExceptionFilter) (int, error) {
				return site.DiscardMatching(cmd.Context(), f)
			})
		},
	}
}

type exceptionAction func(*sysremote.Site, sysremote.ExceptionFilter) (int, error)

func actOnExceptions(a *app, f sysremote.ExceptionFilter, ids []string, verb, done string, action exceptionAction) error {
	for _, arg := range ids {
		id, err := strconv.ParseInt(arg, 10, 64)
		if err != nil {
			return usagef("%q is not an id: give those that dbremote exceptions lists", arg)
		}
		f.IDs = append(f.IDs, id)
	}
	if len(ids) == 0 && !isNarrowed(f) && f.At == "" {
		return usagef("too few arguments: give the ids to %s, or pick them with --at, --from, --table or --before", verb)
	}
	return a.withSite(writing, func(site *sysremote.Site) error {
		n, err := action(site, f)
		switch {
		case err != nil:
		case f.At != "":
			a.console.log(levelSummary, fmt.Sprintf("%s is to %s %s that it has reported, once both sites have run.", f.At, verb, counted(n, "exception")))
		default:
			a.console.log(levelSummary, done+" "+counted(n, "exception")+".")
		}
		return err
	})
}

func isNarrowed(f sysremote.ExceptionFilter) bool {
	return f.From != "" || f.Table != "" || !f.Before.IsZero()
}

func listExceptions(c *console, site *sysremote.Site, f sysremote.ExceptionFilter, asJSON bool) error {
	if f.At != "" {
		listing, err := site.ReportedExceptions(f)
		if err != nil {
			return err
		}
		if !asJSON {
			c.line("As %s reported at %s:", listing.Path, listing.Time.Local().Format(time.DateTime))
		}
		defer warnOfUnlisted(c, listing)
	}
	if asJSON {
		return listExceptionsAsJSON(c, site, f)
	}
	none := true
	err := site.FindExceptions(f, func(e sysremote.Exception) error {
		if !none {
			c.line("")
		}
		none = false
		showException(c, e)
		return nil
	})
	switch {
	case !none || err != nil:
	case isNarrowed(f):
		c.line("No exception matches.")
	default:
		c.line("There are no exceptions.")
	}
	return err
}

func showException(c *console, e sysremote.Exception) {
	c.verbatim(fmt.Sprintf("%d  %s: %s of %s from %s, %s", e.ID, e.Kind, e.Operation, e.Table, e.Site, e.Time.Local().Format(time.DateTime)))
	for _, field := range [][2]string{{"row", e.Row.String()}, {"lost", e.Lost.String()}, {"kept", e.Kept.String()}} {
		if field[1] != "" {
			c.verbatim(fmt.Sprintf("   %-5s %s", field[0]+":", field[1]))
		}
	}
	if c.line("   why:  %s", e.Reason); e.Partial {
		c.line("   Some of its values were cut short or left out of the report.")
	}
}

func warnOfUnlisted(c *console, listing *sysremote.ExceptionListing) {
	if listing.Unlisted > 0 {
		c.logger().Warn(fmt.Sprintf("%s has %s that its report has no room for. A retry or a discard by a filter takes those too.",
			listing.Path, counted(listing.Unlisted, "more exception")))
	}
	if listing.Failure != "" {
		c.logger().Warn(listing.Path + " reports: " + listing.Failure)
	}
}

// listExceptionsAsJSON writes the list an element at a time, since there may be millions.
func listExceptionsAsJSON(c *console, site *sysremote.Site, f sysremote.ExceptionFilter) error {
	before, end := "[\n  ", "[]"
	err := site.FindExceptions(f, func(e sysremote.Exception) error {
		e.Reason = c.complete(e.Reason)
		text, err := indentedJSON(e, "  ")
		if err != nil {
			return err
		}
		fmt.Fprint(c.stdout(), before, text)
		before, end = ",\n  ", "\n]"
		return nil
	})
	if err == nil {
		fmt.Fprintln(c.stdout(), end)
	}
	return err
}
