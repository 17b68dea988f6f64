package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
)

func mcgCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcg",
		Short: "Take a channel into or out of its multiple consistency group",
		Long: `Switches a channel at this site only. While it is off it runs alone and the others do
not wait for it, so a transaction may be seen in part until it is on and has caught up.`,
		Example: `  dbremote mcg off -c shop.db bulk
  dbremote mcg on  -c shop.db bulk`,
		Args: subcommandOrNothing,
		RunE: func(*cobra.Command, []string) error {
			return usagef(`the form is "dbremote mcg on CHANNEL" or "dbremote mcg off CHANNEL"`)
		},
	}
	cmd.AddCommand(
		switchCommand(a, "on", "Have a channel keep together with its group again",
			"The channel %s keeps together with its group again, once it has caught up."),
		switchCommand(a, "off", "Let a channel run alone, and its group go on without it",
			"The channel %s runs alone, and its group no longer waits for it."),
	)
	return cmd
}

func switchCommand(a *app, position, short, done string) *cobra.Command {
	return &cobra.Command{
		Use:     position + " CHANNEL",
		Short:   short,
		Example: "  dbremote mcg " + position + " -c shop.db bulk",
		Args:    argumentCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withSite(writing, func(site *sysremote.Site) error {
				err := site.SwitchChannel(cmd.Context(), args[0], position == "on")
				if err == nil {
					a.console.log(levelSummary, fmt.Sprintf(done, args[0]))
				}
				return err
			})
		},
	}
}
