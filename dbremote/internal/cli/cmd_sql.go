package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/dbremote/conf"
	"example.org/dbremote/dbremote/internal/report"
	"example.org/dbremote/sysremote"
)

func sqlCommand(a *app) *cobra.Command {
	var texts []string
	var dump, dryRun bool
	cmd := &cobra.Command{
		Use:   "sql {FILE | -e TEXT | --dump}",
		Short: "Run administration statements, or print the present ones",
		Long: `Runs statements that declare remotes, publications, subscriptions, conflict rules,
channels and targets: all of them, or none. Other SQL runs only between
PASSTHROUGH and PASSTHROUGH STOP. A FILE of - is standard input.`,
		Example: `  dbremote sql -c hq.db topology.sql
  dbremote sql -c hq.db -e "RESOLVE UPDATE OF qty ON stock BY SUM"
  dbremote sql -c hq.db --dry-run topology.sql
  dbremote sql -c hq.db --dump`,
		Args: argumentCount(0, 1),
		RunE: func(cmd *cobra.Command, files []string) error {
			work := runStatements
			if dryRun {
				work = tryStatements
			}
			switch {
			case dump && dryRun:
				return usagef("--dry-run is for statements: give FILE or -e TEXT in place of --dump")
			case dump && len(files)+len(texts) == 0:
				return a.withSite(reading, func(site *sysremote.Site) error { return printDump(a.console, site) })
			case !dump && len(files) == 0 && len(texts) > 0:
				return execute(cmd.Context(), a, "-e", strings.Join(texts, "\n;"), work)
			case !dump && len(files) == 1 && len(texts) == 0:
				return executeFile(cmd.Context(), a, files[0], work)
			}
			return usagef("give one of FILE, -e TEXT and --dump")
		},
	}
	cmd.Flags().StringArrayVarP(&texts, "execute", "e", nil, "run the statements in `TEXT` (may be repeated)")
	cmd.Flags().BoolVar(&dump, "dump", false, "print the site's topology as statements")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "change nothing, and print the rows that each remote would gain and lose")
	return cmd
}

// A statementWork runs statements or tries them, and returns the notes on them.
type statementWork func(ctx context.Context, c *console, site *sysremote.Site, statements string) (notes []string, err error)

func runStatements(ctx context.Context, _ *console, site *sysremote.Site, statements string) ([]string, error) {
	return site.Exec(ctx, statements)
}

func tryStatements(ctx context.Context, c *console, site *sysremote.Site, statements string) ([]string, error) {
	changes, notes, err := site.DryRun(ctx, statements)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		c.line("%s", report.ShareChange(change))
	}
	c.line("Nothing was changed.")
	return notes, nil
}

func printDump(c *console, site *sysremote.Site) error {
	statements, err := site.Dump()
	c.script(statements)
	return err
}

func executeFile(ctx context.Context, a *app, name string, work statementWork) error {
	source, statements, err := a.readText(name)
	if err != nil {
		return err
	}
	return execute(ctx, a, source, statements, work)
}

func execute(ctx context.Context, a *app, source, statements string, work statementWork) error {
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
	return a.useOwnSite(options, func(site *sysremote.Site) error {
		notes, err := work(ctx, a.console, site, statements)
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		a.console.notes(notes)
		return nil
	})
}
