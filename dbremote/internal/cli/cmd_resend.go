package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote"
)

func resendCommand(a *app) *cobra.Command {
	var request bool
	var what sysremote.Resending
	cmd := &cobra.Command{
		Use:   "resend PEER",
		Short: "Send again what a peer has not confirmed",
		Long: `Sends again all that PEER has not confirmed. The agents do this by themselves when
a message is lost, so it is for the impatient, and for links that run one way.`,
		Example: `  dbremote resend -c hq.db shop
  dbremote resend -c hq.db shop --from 923200 --link /media/stick
  dbremote resend -c shop.db hq --request`,
		Args: argumentCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if request && what != (sysremote.Resending{}) {
				return usagef("--from and --channel do not go with --request: the peer starts from what this site has applied")
			}
			ctx, peer := cmd.Context(), args[0]
			return a.withSite(writing, func(site *sysremote.Site) (err error) {
				if request {
					err = site.RequestResend(ctx, peer)
				} else {
					err = site.Resend(ctx, peer, what)
				}
				if err != nil {
					return err
				}
				return a.sendNow(ctx, site, peer)
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&request, "request", false, "ask PEER to send again instead")
	flags.Func("from", "start after `OFFSET`, the RECEIVED of the peer's status", func(text string) error {
		// Always decimal: headers print offsets with leading zeros.
		n, err := strconv.ParseUint(text, 10, 63)
		if err != nil {
			return usagef("an offset is a whole number, such as 923200")
		}
		what.From = new(offsets.Offset(n))
		return nil
	})
	flags.StringVar(&what.Channel, "channel", "", "send only the channel `NAME` again (default all, or main with --from)")
	a.sendFlags(flags)
	return cmd
}
