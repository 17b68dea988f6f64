package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/spf13/pflag"

	"example.org/dbremote/conf"
	"example.org/dbremote/dbremote/agent"
	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

// sendFlags belong to every command that sends.
func (a *app) sendFlags(flags *pflag.FlagSet) {
	a.linkFlag(flags)
	a.settingFlag(flags, "max_message", "max-message", "l", "the largest `SIZE` of a message on the link (default 1M)")
}

func (a *app) linkFlag(flags *pflag.FlagSet) {
	a.settingFlag(flags, "link", "link", "", "use this folder or `URL` as the default link, this time only")
}

func (a *app) agentOptions() agent.Options {
	c := a.config
	options := agent.Options{
		Database: c.Database, Limit: c.MaxMessage, Polls: c.ReceivePolls, Workers: c.Workers,
		ProbeAfter: c.ProbeAfter, ReceiveDelay: c.ReceiveDelay, SendDelay: c.SendDelay,
		Logger: a.console.logger(), Progress: a.console.progress, Hooks: agent.Hooks(c.Hooks),
	}
	for _, link := range a.links() {
		options.Links = append(options.Links, agent.Link{Name: link.Name, Settings: link.Settings, Addresses: link.Addresses, Password: link.Password})
	}
	return options
}

// links returns the default link, and then the others of the configuration.
func (a *app) links() []conf.Link {
	links := []conf.Link{a.config.Default()}
	for _, link := range a.config.Links {
		if link.Name != conf.DefaultLink {
			links = append(links, link)
		}
	}
	return links
}

// isStick reports whether --link names another link than the one that the site uses without it.
func (a *app) isStick(site *sysremote.Site) (bool, error) {
	if _, given := a.overrides["link"]; !given {
		return false, nil
	}
	flags := maps.Clone(a.overrides)
	delete(flags, "link")
	without, err := conf.Load(conf.Sources{File: a.configFile, Flags: flags})
	if err != nil {
		return true, nil //nolint:nilerr // The usual link is misspelt, and the flag has taken its place.
	}
	topology, err := site.Topology()
	usual := cmp.Or(without.Default().Settings.URL, topology.Link)
	usualFolder, _ := transport.Folder(usual)
	folder, _ := transport.Folder(a.config.Link)
	return usual != a.config.Link && !sameFile(usualFolder, folder), err
}

func (a *app) runOnce(ctx context.Context, site *sysremote.Site, options agent.Options) error {
	did, err := agent.New(site, options).Run(ctx)
	if did != (agent.Result{}) {
		a.console.logger().Log(ctx, levelSummary, describeRun(did),
			"received", did.Received, "changes", did.Applied, "held", did.Held, "sent", did.Sent)
	} else if err == nil {
		a.console.reportIdle()
	}
	if did.Held > 0 {
		err = errors.Join(err, heldChanges(did.Held))
	}
	return err
}

func describeRun(did agent.Result) string {
	return fmt.Sprintf("Received %s, applied %s, sent %s.",
		counted(did.Received, "message"), counted(did.Applied, "change"), counted(did.Sent, "message"))
}

func heldChanges(n int64) error {
	return needsPersonError(counted(n, "change") + " could not be applied. To see why, and to retry or discard, run: dbremote exceptions")
}

// sendNow sends what a command has made due for one peer.
func (a *app) sendNow(ctx context.Context, site *sysremote.Site, peer string) error {
	options := a.agentOptions()
	options.NoReceive, options.Only = true, peer
	err := a.runOnce(ctx, site, options)
	if errors.Is(err, sysremote.ErrTaken) {
		a.console.line("Another agent is running for this site, and will send it.")
		return nil
	}
	return err
}

// receiveLastMessages applies what a remote has sent, before it is replaced and its key forgotten.
func (a *app) receiveLastMessages(ctx context.Context, site *sysremote.Site, remote string) error {
	err := agent.New(site, a.agentOptions()).ReceiveFrom(ctx, remote)
	if err == nil || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("the last messages of %s may be waiting, and cannot be read: %w. Try again. "+
		"Or, to do without them and end its subscriptions, %s",
		remote, err, remedy.SQL("REVOKE REMOTE FROM "+remote+";"))
}
