package cli

import (
	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

func linkCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "link",
		Short: "Change or test the way that messages travel",
		Example: `  dbremote link set  -c shop.db /mnt/office/drop
  dbremote link test -c shop.db`,
		Args: subcommandOrNothing,
		RunE: func(*cobra.Command, []string) error { return usagef(`say "link set URL" or "link test"`) },
	}
	cmd.AddCommand(linkSetCommand(a), linkTestCommand(a))
	return cmd
}

func linkSetCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "set URL",
		Short: "Store the site's default link",
		Long: `Stores the site's default link in its database, and creates a folder that is
missing. Passwords and keys belong in the configuration file.`,
		Example: `  dbremote link set -c shop.db /mnt/office/drop
  dbremote link set -c shop.db sftp://shop@example.org/drop`,
		Args: argumentCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return usagef("the link is empty: give a folder or a URL")
			}
			return a.withSite(writing, func(site *sysremote.Site) error {
				return storeLink(args[0], func(url string) error {
					if err := site.SetLink(cmd.Context(), url); err != nil {
						return err
					}
					if used := a.config.Default().Settings.URL; used != "" && used != url {
						a.console.logger().Warn("The configuration's default link, " + transport.Redact(used) +
							", still takes the stored one's place.")
					}
					a.console.log(levelSummary, "The stored link is now "+url+".")
					return nil
				})
			})
		},
	}
}
