package cli

import (
	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
)

func verifyCommand(a *app) *cobra.Command {
	var options sysremote.VerifyOptions
	cmd := &cobra.Command{
		Use:   "verify REMOTE",
		Short: "Compare a remote with its share, and repair it",
		Long: `Starts comparing REMOTE with its share. The work is done as the two sites run, in a few
round trips, and both may go on writing. "dbremote status" shows the outcome, and with
--check exits 3 if they differ.

With --repair, REMOTE gets this site's rows where they differ, and keeps what they
replace as exceptions.`,
		Example: `  dbremote verify -c hq.db shop
  dbremote verify -c hq.db shop --repair --table invoice`,
		Args: argumentCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withSite(writing, func(site *sysremote.Site) error {
				notes, err := site.Verify(cmd.Context(), args[0], options)
				if err != nil {
					return err
				}
				a.console.notes(notes)
				a.console.log(levelSummary, "Verification of "+args[0]+" has started. "+
					"It goes on as both sites run, and dbremote status shows the outcome.")
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&options.Repair, "repair", false, "give REMOTE this site's rows where they differ")
	cmd.Flags().StringArrayVar(&options.Tables, "table", nil, "compare only the table `NAME` (may be repeated)")
	return cmd
}
