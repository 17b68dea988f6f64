package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
)

func recoverCommand(a *app) *cobra.Command {
	var options sysremote.RecoverOptions
	var all bool
	cmd := &cobra.Command{
		Use:   "recover PEER...",
		Short: "Resume after this site was restored from a backup",
		Long: `Run it at the site that was restored. It keeps what was written here since, and what
only PEER still has. The agents do the rest as they run, and "dbremote status" says
when they have. If this site turns out to have lost nothing, nothing is changed.`,
		Example: `  dbremote recover -c shop.db hq --dry-run
  dbremote recover -c shop.db hq
  dbremote recover -c hq.db --all`,
		RunE: func(cmd *cobra.Command, peers []string) error {
			if all == (len(peers) > 0) {
				return usagef(`name the peers to resume with, or give --all: "dbremote status" lists them`)
			}
			return a.withSite(accessMode(options.DryRun), func(site *sysremote.Site) error {
				return runRecover(cmd.Context(), a.console, site, peers, options)
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "resume with every peer")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would happen, and change nothing")
	return cmd
}

func runRecover(ctx context.Context, c *console, site *sysremote.Site, peers []string, options sysremote.RecoverOptions) error {
	if len(peers) == 0 {
		topology, err := site.Topology()
		if err != nil {
			return err
		}
		for _, peer := range topology.Peers {
			peers = append(peers, peer.Name)
		}
	}
	var failures []error
	for _, peer := range peers {
		notes, err := site.Recover(ctx, peer, options)
		if failures = append(failures, err); err != nil {
			continue
		}
		for _, note := range notes {
			c.line("%s", note)
		}
	}
	err := errors.Join(failures...)
	if options.DryRun {
		c.line("That is what would happen. Nothing was changed.")
	} else if err == nil {
		c.line(`The agents see to it as they run; "dbremote status" says how far they are.`)
	}
	return err
}
