package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/dbremote/conf"
	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

const (
	// Mail takes a while to arrive, so the inbox is listed until the link's timeout.
	arrivalPoll    = 250 * time.Millisecond
	arrivalTimeout = time.Minute
	// testSize is enough for every byte value to occur, which shows a link that alters line ends.
	testSize = 4096
)

func linkTestCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test [NAME]",
		Short: "Put, list, get and delete a test file",
		Long: `Puts a test file in this site's own inbox, lists it, gets it and deletes it, and
names the step that fails. It tests every link, or only the one called NAME.`,
		Example: `  dbremote link test -c shop.db
  dbremote link test --config shop.yaml mail`,
		Args: argumentCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withSite(reading, func(site *sysremote.Site) error { return testLinks(cmd.Context(), a, site, args) })
		},
	}
	a.linkFlag(cmd.Flags())
	return cmd
}

func testLinks(ctx context.Context, a *app, site *sysremote.Site, names []string) error {
	topology, err := site.Topology()
	if err != nil {
		return err
	}
	links := a.links()
	links[0].Settings.URL = cmp.Or(links[0].Settings.URL, topology.Link)
	links = slices.DeleteFunc(links, func(link conf.Link) bool {
		return link.Settings.URL == "" || len(names) > 0 && !strings.EqualFold(link.Name, names[0])
	})
	switch {
	case len(links) == 0 && len(names) > 0:
		return usagef("there is no link %q: add it under links in the file that --config names", names[0])
	case len(links) == 0:
		return errors.New(`the site has no link: store one with "dbremote link set URL", or give --link`)
	}
	var failures []error
	for _, link := range links {
		if err := testLink(ctx, a, link, cmp.Or(link.Addresses[topology.Name], topology.Address)); err != nil {
			failures = append(failures, fmt.Errorf("link %s: %w", link.Name, err))
		} else if !a.quiet {
			a.console.line("The link %s (%s) works: put, list, get and delete.", link.Name, transport.Redact(link.Settings.URL))
		}
	}
	return errors.Join(failures...)
}

func testLink(ctx context.Context, a *app, configured conf.Link, address string) (err error) {
	settings := configured.Settings
	settings.Notify = func(notice string) { a.console.logger().Warn(notice) }
	if settings.Password, err = configured.Password(); err != nil {
		return err
	}
	link, err := transport.Open(settings)
	if err != nil {
		return err
	}
	defer link.Close()
	// If the site also uses a folder, its address is a plain name, which mail cannot reach.
	if !strings.Contains(address, "@") {
		address = cmp.Or(settings.From, address)
	}
	test := linkTest{link: link, address: address, name: "dbremote-link-test-" + rand.Text() + ".bin", data: make([]byte, testSize)}
	for i := range test.data {
		test.data[i] = byte(i)
	}
	return test.run(ctx, cmp.Or(settings.Timeout, arrivalTimeout))
}

// A linkTest sends one file to the site's own inbox. An agent that runs meanwhile ignores it, as it is no message.
type linkTest struct {
	link          transport.Link
	address, name string
	data          []byte
}

func (t linkTest) run(ctx context.Context, timeout time.Duration) error {
	if err := t.link.Put(ctx, t.address, t.name, t.data); err != nil {
		return failedStep("put", err)
	}
	item, err := t.await(ctx, timeout)
	if err != nil {
		return failedStep("list", err)
	}
	got := failedStep("get", t.compare(ctx, item))
	return cmp.Or(got, failedStep("delete", t.link.Delete(context.WithoutCancel(ctx), t.address, item)))
}

func failedStep(step string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s failed: %w", step, err)
}

func (t linkTest) await(ctx context.Context, timeout time.Duration) (transport.Item, error) {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(arrivalPoll) {
		items, err := t.link.List(ctx, t.address)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return transport.Item{}, err
		}
		if i := slices.IndexFunc(items, func(item transport.Item) bool { return item.Name == t.name }); i >= 0 {
			return items[i], nil
		}
	}
	return transport.Item{}, fmt.Errorf("%s did not reach the inbox %s within %s: check the site's address, and any spam filter",
		t.name, t.address, timeout)
}

func (t linkTest) compare(ctx context.Context, item transport.Item) error {
	reader, err := t.link.Get(ctx, t.address, item)
	if err != nil {
		return err
	}
	defer reader.Close()
	got, err := io.ReadAll(io.LimitReader(reader, testSize+1))
	if err == nil && !bytes.Equal(got, t.data) {
		return errors.New("the file came back altered: something on the link rewrites what it carries")
	}
	return err
}
