package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
)

func initCommand(a *app) *cobra.Command {
	var setup sysremote.Setup
	cmd := &cobra.Command{
		Use:   "init --name NAME",
		Short: "Make a database a site",
		Long: `Makes an existing database a site, and lists what it cannot replicate. Unless
--empty is given, it publishes every table, also those that are added later.`,
		Example: `  dbremote init -c hq.db --name hq --link ./drop
  dbremote init -c postgres://app@localhost/sales --name hq --link ./drop
  dbremote init -c hq.db --name hq --link sftp://hq@example.org/drop --exclude 'cache_*'`,
		Args: argumentCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return runInit(cmd.Context(), a, setup) },
	}
	flags := cmd.Flags()
	flags.StringVar(&setup.Name, "name", "", "the site's `NAME`: letters, digits, _ and -")
	flags.StringVar(&setup.Link, "link", "", "the folder or `URL` where messages are left")
	flags.StringVar(&setup.Address, "address", "", "the `ADDRESS` of the site's inbox on the link (default: its name)")
	flags.BoolVar(&setup.Empty, "empty", false, `publish nothing: publications are made with "dbremote sql"`)
	flags.StringArrayVar(&setup.Exclude, "exclude", nil, "leave out the tables that match `GLOB` (may be repeated)")
	flags.BoolVar(&setup.GlobalKeys, "global-keys", true, "keep sites from picking the same id for new rows; =false turns that off")
	flags.Int64Var(&setup.KeyBlockSize, "key-block-size", 0, "deal ids to the sites in blocks of `N` (default: 10000, less for many sites)")
	flags.Int64Var(&setup.KeySites, "key-sites", 0, "leave room for the ids of `N` sites from the start (default: as sites are added)")
	return cmd
}

func runInit(ctx context.Context, a *app, setup sysremote.Setup) error {
	if setup.Name == "" {
		return usagef("the site needs a name: give --name, as in --name hq")
	}
	if err := a.needDatabase(); err != nil {
		return err
	}
	return storeLink(cmp.Or(setup.Link, a.configuredFolder()), func(url string) error {
		setup.Link, setup.NoGlobalKeys = url, !setup.GlobalKeys
		report, err := sysremote.Init(ctx, a.config.Database, setup, a.siteOptions(writing))
		if err != nil {
			return err
		}
		published := counted(report.Tables, "table")
		if setup.Empty {
			published = `nothing yet: "dbremote sql" creates publications`
		}
		a.printReport(report, "%s is now the site %s, and publishes %s.",
			sysremote.DatabaseName(a.config.Database), setup.Name, published)
		return nil
	})
}
