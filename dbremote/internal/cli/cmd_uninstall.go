package cli

import (
	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
)

func uninstallCommand(a *app) *cobra.Command {
	var how sysremote.Removal
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Take out of a database all that dbremote added",
		Long: `Leaves the database as init found it, with the rows that it has now. It refuses
while changes have not reached a peer, wait to be applied, or are kept as exceptions.`,
		Example: `  dbremote uninstall -c shop.db
  dbremote uninstall -c postgres://app@localhost/sales --force`,
		Args: argumentCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.needDatabase(); err != nil {
				return err
			}
			report, err := sysremote.Uninstall(cmd.Context(), a.config.Database, how, a.siteOptions(writing))
			if err == nil {
				a.printReport(report, "%s is no longer a site.", sysremote.DatabaseName(a.config.Database))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&how.Force, "force", false, "go on although changes are unsent, unconfirmed or unapplied, or exceptions are kept")
	return cmd
}
