package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/dbremote/conf"
	"example.org/dbremote/sysremote"
)

func sqlCommand(a *app) *cobra.Command {
	var texts []string
	var dump bool
	cmd := &cobra.Command{
		Use:   "sql {FILE | -e TEXT | --dump}",
		Short: "Run administration statements, or print the present ones",
		Long: `Runs statements that declare remotes, publications, subscriptions, conflict rules,
channels and targets: all of them, or none. Other SQL runs only between
PASSTHROUGH and PASSTHROUGH STOP. A FILE of - is standard input.`,
		Example: `  dbremote sql -c hq.db topology.sql
  dbremote sql -c hq.db -e "RESOLVE UPDATE OF qty ON stock BY SUM"
  dbremote sql -c hq.db --dump`,
		Args: argumentCount(0, 1),
		RunE: func(cmd *cobra.Command, files []string) error {
			switch {
			case dump && len(files)+len(texts) == 0:
				return a.withSite(reading, func(site *sysremote.Site) error { return printDump(a.console, site) })
			case !dump && len(files) == 0 && len(texts) > 0:
				return execute(cmd.Context(), a, "-e", strings.Join(texts, "\n;"))
			case !dump && len(files) == 1 && len(texts) == 0:
				return executeFile(cmd.Context(), a, files[0])
			}
			return usagef("give one of FILE, -e TEXT and --dump")
		},
	}
	cmd.Flags().StringArrayVarP(&texts, "execute", "e", nil, "run the statements in `TEXT` (may be repeated)")
	cmd.Flags().BoolVar(&dump, "dump", false, "print the site's topology as statements")
	return cmd
}

func printDump(c *console, site *sysremote.Site) error {
	statements, err := site.Dump()
	c.script(statements)
	return err
}

func executeFile(ctx context.Context, a *app, name string) error {
	source, statements, err := a.readText(name)
	if err != nil {
		return err
	}
	return execute(ctx, a, source, statements)
}

func execute(ctx context.Context, a *app, source, statements string) error {
	// A file that a failed export left empty must not pass for a topology.
	if strings.TrimSpace(statements) == "" {
		return fmt.Errorf("%s is empty: give it the statements to run", source)
	}
	if err := a.needDatabase(); err != nil {
		return err
	}
	options := a.siteOptions(writing)
	options.HasLink = func(name string) bool {
		return slices.ContainsFunc(a.config.Links, func(link conf.Link) bool { return strings.EqualFold(link.Name, name) })
	}
	return useSite(a.config.Database, options, func(site *sysremote.Site) error {
		notes, err := site.Exec(ctx, statements)
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		a.console.notes(notes)
		return nil
	})
}
