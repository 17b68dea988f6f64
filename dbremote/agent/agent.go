// Package agent joins a site to its links. It receives, applies and sends, once
// or continuously, and is what a program embeds in place of the dbremote command.
package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

const (
	folderWorkers = 8
	defaultDelay  = time.Minute
)

// A Link says how to reach one link.
type Link struct {
	// Name is the TYPE by which peers choose the link. The default link has none.
	Name string
	// Settings reach the link. If the default link has no URL, it gets the site's stored one.
	Settings transport.Settings
	// Addresses holds the inboxes that sites have on this link in place of their stored addresses, by their names in lower case.
	Addresses map[string]string
	// Password, if set, supplies Settings.Password each time that the link is opened.
	Password func() (string, error)
	// Open takes the place of [transport.Open], for a link of the caller's own kind.
	// It may be called several times at once, and the agent closes what it returns.
	// Such a link says "try again later" with a [*transport.Error] that is Temporary.
	Open func(transport.Settings) (transport.Link, error)
}

// Options tune an agent. The zero value uses the site's stored link.
type Options struct {
	// Database is the path of the site's file. With it, [Agent.Serve] wakes on a
	// commit rather than polling for one, and the file may lie in the site's inbox.
	// A server's URL is ignored.
	Database string
	// Channel is the one channel to serve: the messages of the others are left on the link.
	// Empty means all that no other agent serves.
	Channel string
	// Links must have an entry for each TYPE that a peer or a channel names.
	Links []Link
	// NoReceive and NoSend each leave out half of the work.
	NoReceive, NoSend bool
	// Only names the one peer to send to, whatever its SEND schedule.
	Only string
	// Stick says that the default link is one besides the site's usual link. It gets all that its peers have not confirmed,
	// less what it has been given before. [Agent.Run] then works beside an agent that has the channels.
	// With Only, that peer is sent to by the stick whatever its TYPE, and no other link is used.
	Stick bool
	// Hooks are told of applied changes and of new problems.
	Hooks Hooks
	// Limit is the most bytes that a message may take on a link. Zero means [sysremote.DefaultMessage].
	Limit int
	// Polls is how many polls a gap may last before a resend is requested. Zero means one.
	Polls int
	// Workers is how many peers on one link are sent to at once. Zero means eight on a folder, and one on a server.
	// It is also how many channels a PostgreSQL site applies at once, where zero means one.
	Workers int
	// ProbeAfter is the longest silence towards a peer that owes a confirmation. Zero means a day.
	ProbeAfter time.Duration
	// ReceiveDelay and SendDelay lie between the polls of [Agent.Serve]. Zero means a minute.
	ReceiveDelay, SendDelay time.Duration
	// Logger gets a sentence for each message at Info, what a person should know
	// at Warn, and the failures that [Agent.Serve] outlives at Error.
	Logger *slog.Logger
	// Progress is told how far an inbox has been read, by several goroutines at once.
	Progress func(sysremote.Progress)
}

// A Result counts what a pass did.
type Result struct {
	// Received and Sent are messages.
	Received, Sent int64
	// Applied and Held are changes.
	Applied, Held int64
}

// An Agent carries one site's messages.
type Agent struct {
	site    *sysremote.Site
	options Options
}

// New returns an agent for a site, which stays the caller's to close.
func New(site *sysremote.Site, options Options) *Agent {
	if strings.Contains(options.Database, "://") {
		options.Database = ""
	}
	options.Polls = max(options.Polls, 1)
	options.ReceiveDelay = cmp.Or(options.ReceiveDelay, defaultDelay)
	options.SendDelay = cmp.Or(options.SendDelay, defaultDelay)
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	return &Agent{site, options}
}

// Run makes one pass: it receives, applies and sends. It returns
// [sysremote.ErrTaken] if another agent has a channel, after serving the others.
//
// One link's or peer's failure does not hold up the others, so the error may
// join several, and the Result counts what was done despite them. Among them is
// a [*sysremote.StoppedError] for each stopped peer, and a
// [*sysremote.BadMessageError] for each link that holds authentic messages in a newer format.
// A file that no peer has sealed is never an error.
func (a *Agent) Run(ctx context.Context) (Result, error) {
	hooks := &hookRunner{agent: a}
	result, err := a.run(ctx, hooks)
	if !errors.Is(err, sysremote.ErrTaken) || result != (Result{}) {
		hooks.runDue(ctx) // The locks are free by now, so a slow hook delays no other run.
	}
	return result, err
}

func (a *Agent) run(ctx context.Context, hooks *hookRunner) (Result, error) {
	locks, err := a.lockChannels(a.options.Stick)
	if err != nil {
		return Result{}, err
	}
	defer locks.release()

	var failures []error
	s := a.newScheduler(locks, hooks, func(err error) { failures = append(failures, err) })
	defer s.close()
	s.finishDueJobs(ctx)
	if s.recordFailures(ctx) && len(failures) == 0 {
		s.wantSending() // The report that has just gone up may still have the failure.
		s.finishDueJobs(ctx)
	}
	s.reportStopped(ctx)
	return s.result, errors.Join(append(failures, ctx.Err())...)
}
