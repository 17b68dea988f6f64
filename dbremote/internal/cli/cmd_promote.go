package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.org/dbremote/dbremote/agent"
	"example.org/dbremote/sysremote"
)

func promoteCommand(a *app) *cobra.Command {
	var options sysremote.PromoteOptions
	cmd := &cobra.Command{
		Use:   "promote",
		Short: "Make this standby the consolidated site, in place of one that is lost",
		Long: `Run it at a site that was given GRANT STANDBY. It applies what is still on the link,
and takes over the statements and the remotes. Those turn to it as the agents run, and
bring back what the lost site had not passed on. It cannot be undone.`,
		Example: `  dbremote promote -c depot.db --dry-run
  dbremote promote -c depot.db
  dbremote promote -c depot.db -e "REVOKE REMOTE FROM laptop"`,
		Args: argumentCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withSite(accessMode(options.DryRun), func(site *sysremote.Site) error { return a.promote(cmd.Context(), site, options) })
		},
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would happen, and change nothing")
	cmd.Flags().StringVarP(&options.Statements, "execute", "e", "", "run these `STATEMENTS` as part of the promotion")
	a.linkFlag(cmd.Flags())
	return cmd
}

func (a *app) promote(ctx context.Context, site *sysremote.Site, options sysremote.PromoteOptions) error {
	if !options.DryRun {
		// A site that is refused is left as it is.
		if _, err := site.Promote(ctx, sysremote.PromoteOptions{Statements: options.Statements, DryRun: true}); err != nil {
			return err
		}
		a.receiveLast(ctx, site)
	}
	notes, err := site.Promote(ctx, options)
	if err != nil {
		return err
	}
	for _, note := range notes {
		a.console.line("%s", note)
	}
	if options.DryRun {
		a.console.line("That is what would happen. Nothing was changed.")
	} else {
		a.console.line(`The agents see to it as they run; "dbremote status" says how far they are.`)
	}
	return nil
}

// receiveLast reads what the lost site has left on the link. The link may be lost too, which must not stop a promotion.
func (a *app) receiveLast(ctx context.Context, site *sysremote.Site) {
	topology, err := site.Topology()
	for _, peer := range topology.Peers {
		if peer.Consolidated {
			err = agent.New(site, a.agentOptions()).ReceiveFrom(ctx, peer.Name)
		}
	}
	if err != nil {
		a.console.logger().Warn(fmt.Sprintf("Not all that is on the link may have been applied before the promotion: %v.", err))
	}
}
