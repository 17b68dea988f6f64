package cli

import (
	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
)

func confirmCommand(a *app) *cobra.Command {
	var code string
	cmd := &cobra.Command{
		Use:   "confirm PEER",
		Short: "Send a confirmation now, or record one given by telephone",
		Long: `Tells PEER now what this site has applied. With --code it sends nothing, and records
what PEER has applied: the code is in "dbremote status" at PEER.`,
		Example: `  dbremote confirm -c shop.db hq
  dbremote confirm -c hq.db shop --code CODE`,
		Args: argumentCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, peer := cmd.Context(), args[0]
			return a.withSite(writing, func(site *sysremote.Site) error {
				if cmd.Flags().Changed("code") {
					err := site.ConfirmByCode(ctx, peer, code)
					if err == nil {
						a.console.log(levelSummary, "Recorded the confirmation from "+peer+".")
					}
					return err
				}
				if err := site.Confirm(ctx, peer); err != nil {
					return err
				}
				return a.sendNow(ctx, site, peer)
			})
		},
	}
	cmd.Flags().StringVar(&code, "code", "", "the `CODE` that was read out from PEER's status")
	a.sendFlags(cmd.Flags())
	return cmd
}
