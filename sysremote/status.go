package sysremote

import (
	"context"

	"example.org/dbremote/sysremote/internal/alarm"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/status"
	"example.org/dbremote/sysremote/internal/verify"
)

type (
	// A Status is a site's state at one moment. docs/output.md describes its JSON.
	Status = status.Status
	// A LogStatus says how much of the log is kept, and why.
	LogStatus = status.LogStatus
	// A PeerStatus is one row of SYSREMOTEUSER, and what follows from it.
	PeerStatus = status.PeerStatus
	// An AuditStatus says when a table was last checked whole for writes that no trigger saw.
	AuditStatus = status.AuditStatus
	// A Subscription is one of a remote's.
	Subscription = status.Subscription
	// A GroupStatus is how far one multiple consistency group has come with the changes of one peer.
	GroupStatus = status.GroupStatus
	// A Wait is why a peer's changes are not applied yet.
	Wait = status.Wait
	// A Latency is the seconds from a peer's logging a commit to our applying it.
	Latency = status.Latency
	// Traffic counts changes, and the messages that carried them, since extraction.
	Traffic = status.Traffic
	// A Verification sums up the last comparison of each of a remote's tables with its share.
	Verification = verify.Outcome
	// A Problem is something that needs a person.
	Problem = status.Problem
	// A Reported sums up what a remote has last said of itself.
	Reported = status.Reported
	// A Failure is something that the latest runs could not do.
	Failure = status.Failure
	// A FailedJob is a part of one run that has failed.
	FailedJob = alarm.FailedJob
	// An Undone says that the consolidated site has undone changes made here to a table.
	Undone = status.Undone
	// A State sums up one peer on one channel. Later releases may add others.
	State = status.State
	// A JoinStage is how far an invited remote has come. It is empty once the remote has its first load.
	JoinStage = peers.JoinStage
	// A History is the recent backlog and latency of one peer on one channel.
	History = status.History
	// A Sample is one point of a History.
	Sample = status.Sample
)

// The states, the worst first. The first five are problems. docs/status.md says what each means.
const (
	StateStopped      = status.StateStopped
	StateFailing      = status.StateFailing
	StateDiffers      = status.StateDiffers
	StateHeld         = status.StateHeld
	StateOverdue      = status.StateOverdue
	StateGap          = status.StateGap
	StateWaiting      = status.StateWaiting
	StateRecovering   = status.StateRecovering
	StateNotExtracted = status.StateNotExtracted
	StateInvited      = status.StateInvited
	StateLoading      = status.StateLoading
	StateOK           = status.StateOK
)

const (
	// Invited means that the invitation is not known to be accepted.
	Invited = peers.Invited
	// Loading means that the first load is on its way.
	Loading = peers.Loading
)

// Status returns the site's state. It writes nothing. Until the result's method MarkOverdue is called,
// only EXPECT EVERY makes a peer overdue.
func (s *Site) Status() (*Status, error) { return site.Get(s.site, status.Read) }

// Stopped returns why peers are stopped. Those that a person has mended resume with the next [Site.Apply].
func (s *Site) Stopped() ([]*StoppedError, error) { return site.Get(s.site, status.Stopped) }

// Histories returns those of the peers that anything was sent to or applied from, in no order.
func (s *Site) Histories() ([]History, error) { return site.Get(s.site, status.Histories) }

// RecordRun stores which jobs a run has failed in, so that those which keep failing are problems. It forgets the
// earlier failures of the other jobs that the run covers, and reports whether anything has changed.
func (s *Site) RecordRun(ctx context.Context, covers func(job string) bool, failed []FailedJob) (changed bool, err error) {
	return alarm.RecordRun(ctx, s.site, covers, failed)
}

// NewProblems calls tell for each problem that no call has been made for, the worst first, until it returns false.
// A problem that has ended and comes back is new, as is one more held change. If another agent is in this call, the error is [ErrTaken].
func (s *Site) NewProblems(ctx context.Context, tell func(Problem) (more bool)) error {
	return alarm.Announce(ctx, s.site, tell)
}
