package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/dbremote/dbremote/agent"
	"example.org/dbremote/sysremote"
)

type runFlags struct {
	receive, send             bool
	batch, continuous, dryRun bool
	channel, peer             string
}

func runCommand(a *app) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Receive, apply and send (the default)",
		Long: `Receives the messages that wait for this site, applies them, and sends what the
peers have not had. A run that went well prints nothing without a terminal or -v.`,
		Example: `  dbremote run -c shop.db
  dbremote run -c hq.db --link /media/stick --peer shop
  dbremote run -c postgres://app@localhost/sales
  dbremote run --config shop.yaml --continuous`,
		Args: argumentCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return runAgent(cmd.Context(), a, f) },
	}
	flags := cmd.Flags()
	flags.BoolVarP(&f.receive, "receive", "r", false, "only receive and apply")
	flags.BoolVarP(&f.send, "send", "s", false, "only send")
	flags.BoolVarP(&f.batch, "batch", "b", false, "run once and exit (the default)")
	flags.BoolVar(&f.continuous, "continuous", false, "keep running, and wake on commits and arrivals")
	flags.BoolVar(&f.dryRun, "dry-run", false, "say what waits and what would be sent, and change nothing")
	flags.StringVar(&f.channel, "channel", "", "serve only the channel `NAME`, and leave the messages of the others on the link")
	flags.StringVar(&f.peer, "peer", "", "send only to the peer `NAME`; with --link, by that link whatever its TYPE")
	a.sendFlags(flags)
	a.settingFlag(flags, "receive_polls", "receive-polls", "",
		"ask again for a message that is missing in `N` polls (also -rp; default 1)")
	a.settingFlag(flags, "receive_delay", "receive-delay", "",
		"with --continuous, poll the links after this `TIME` (also -rd; default 1m)")
	a.settingFlag(flags, "send_delay", "send-delay", "", "with --continuous, see what is due after this `TIME` (also -sd; default 1m)")
	a.settingFlag(flags, "probe_after", "probe-after", "", "probe a peer that owes a confirmation after at most this `TIME` (default 1d)")
	a.settingFlag(flags, "workers", "workers", "w",
		"send to `N` peers on a link at once (default 8 on a folder, else 1), and apply N channels at once on PostgreSQL")
	return cmd
}

func runAgent(ctx context.Context, a *app, f runFlags) error {
	if f.continuous && (f.batch || f.dryRun) {
		return usagef("--continuous goes with neither -b nor --dry-run: leave one out")
	}
	return a.withSite(accessMode(f.dryRun), func(site *sysremote.Site) (err error) {
		options := a.agentOptions()
		options.Channel, options.Only = f.channel, f.peer
		if err := checkPeer(site, f.peer); err != nil {
			return err
		}
		if options.Stick, err = a.isStick(site); err != nil {
			return err
		}
		options.NoReceive, options.NoSend = f.send && !f.receive, f.receive && !f.send
		switch {
		case f.dryRun:
			return dryRun(ctx, a, site, options)
		case f.continuous:
			a.console.bar.terminal = nil // Work without an end has no progress to show.
			return agent.New(site, options).Serve(ctx)
		}
		return overlapQuietly(a.runOnce(ctx, site, options))
	})
}

// An overlapError is a run that has found another at work. Cron would mail every word of it, and there is nothing to do.
type overlapError struct{ error }

func (e overlapError) Unwrap() error { return e.error }

func overlapQuietly(err error) error {
	all := unjoin(err)
	for i, one := range all {
		if errors.Is(one, sysremote.ErrTaken) {
			all[i] = overlapError{one}
		}
	}
	return errors.Join(all...)
}

func checkPeer(site *sysremote.Site, name string) error {
	if name == "" {
		return nil
	}
	topology, err := site.Topology()
	if err != nil || slices.ContainsFunc(topology.Peers, func(p sysremote.Peer) bool { return strings.EqualFold(p.Name, name) }) {
		return err
	}
	return usagef("%s has no peer %q with a database: to list its peers, run: dbremote status", topology.Name, name)
}
