package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
)

func inspectCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "inspect FILE...",
		Short: "Show a message's header, and with -c its changes as SQL",
		Long: `Shows who sent each message to whom, and its header. With the database of either
site it also authenticates the messages and prints their changes as SQL. Name all
the parts of a large transaction together. Nothing is changed.`,
		Example: `  dbremote inspect drop/shop/*.msg
  dbremote inspect -c shop.db drop/shop/*.msg`,
		Args: argumentCount(1, -1),
		RunE: func(_ *cobra.Command, files []string) error { return runInspect(a, files) },
	}
}

func runInspect(a *app, files []string) error {
	if err := a.loadConfig(); err != nil {
		return err
	}
	explain, comment := a.config.Database != "", ""
	if explain {
		comment = "-- "
	}
	var messages [][]byte
	var failures []error
	for _, name := range files {
		e, data, err := readMessage(name, explain)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		a.console.line("%s%s: %s from %s to %s, channel %s, format %d",
			comment, name, e.Header, e.Sender, e.Recipient, e.Channel, e.Version)
		messages = append(messages, data)
	}
	if explain && len(messages) > 0 {
		failures = append(failures, a.useOwnSite(a.siteOptions(reading), func(site *sysremote.Site) error {
			return site.Explain(messages, a.console.stdout())
		}))
	}
	return errors.Join(failures...)
}

// readMessage reads a file's envelope, and with whole all of it.
func readMessage(name string, whole bool) (envelope sysremote.Envelope, data []byte, err error) {
	file, err := os.Open(name)
	if err != nil {
		return envelope, nil, err
	}
	defer file.Close()
	limit := int64(sysremote.EnvelopeSize)
	if whole {
		limit = sysremote.MaxMessage + 1
	}
	if data, err = io.ReadAll(io.LimitReader(file, limit)); err != nil {
		return envelope, nil, err
	}
	if envelope, err = sysremote.Inspect(data); err != nil {
		return envelope, nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > sysremote.MaxMessage {
		return envelope, nil, fmt.Errorf("%s: it is damaged: it is larger than any message", name)
	}
	return envelope, data, nil
}
