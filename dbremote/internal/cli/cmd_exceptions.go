package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
)

func exceptionsCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "exceptions",
		Short: "List what lost a conflict or is held",
		Long: `Lists the values that lost a conflict, and the changes that are held because they
could not be applied. Each stays until it is retried or discarded.`,
		Example: `  dbremote exceptions -c hq.db
  dbremote exceptions -c hq.db retry 12 13`,
		Args: subcommandOrNothing,
		RunE: func(*cobra.Command, []string) error {
			if asJSON {
				return a.withSite(reading, func(site *sysremote.Site) error { return listExceptionsAsJSON(a.console, site) })
			}
			return a.withSite(reading, func(site *sysremote.Site) error { return listExceptions(a.console, site) })
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(
		exceptionActionCommand(a, "retry", "Apply exceptions' values after all", "Applied", (*sysremote.Site).Retry),
		exceptionActionCommand(a, "discard", "Forget exceptions for good", "Discarded", (*sysremote.Site).Discard),
	)
	return cmd
}

type exceptionAction func(site *sysremote.Site, ctx context.Context, ids ...int64) error

func exceptionActionCommand(a *app, verb, short, done string, action exceptionAction) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " ID...",
		Short:   short,
		Example: "  dbremote exceptions -c hq.db " + verb + " 12 13",
		Args:    argumentCount(1, -1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			ids := make([]int64, len(args))
			for i, arg := range args {
				if ids[i], err = strconv.ParseInt(arg, 10, 64); err != nil {
					return usagef("%q is not an id: to list them, run: dbremote exceptions", arg)
				}
			}
			return a.withSite(writing, func(site *sysremote.Site) error {
				if err := action(site, cmd.Context(), ids...); err != nil {
					return err
				}
				a.console.log(levelSummary, done+" "+counted(len(ids), "exception")+".")
				return nil
			})
		},
	}
}

func listExceptions(c *console, site *sysremote.Site) error {
	none := true
	err := site.Exceptions(func(e sysremote.Exception) error {
		if !none {
			c.line("")
		}
		none = false
		c.line("%d  %s: %s of %s from %s, %s", e.ID, e.Kind, e.Operation, e.Table, e.Site, e.Time.Local().Format(time.DateTime))
		fields := [][2]string{{"row", e.Row.String()}, {"lost", e.Lost.String()}, {"kept", e.Kept.String()}}
		for _, field := range fields {
			if field[1] != "" {
				c.verbatim(fmt.Sprintf("   %-5s %s", field[0]+":", field[1]))
			}
		}
		c.line("   why:  %s", e.Reason)
		return nil
	})
	if none && err == nil {
		c.line("There are no exceptions.")
	}
	return err
}

// listExceptionsAsJSON writes the list an element at a time, since there may be millions.
func listExceptionsAsJSON(c *console, site *sysremote.Site) error {
	before, end := "[\n  ", "[]"
	err := site.Exceptions(func(e sysremote.Exception) error {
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
