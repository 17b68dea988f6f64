package sysremote

import (
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/status"
	"example.org/dbremote/sysremote/internal/verify"
)

type (
	// A Status is a site's state at one moment. docs/status.md describes its JSON.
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
	// A State sums up one peer on one channel. Later releases may add others.
	State = status.State
	// A JoinStage is how far an invited remote has come. It is empty once the remote has its first load.
	JoinStage = peers.JoinStage
	// A History is the recent backlog and latency of one peer on one channel.
	History = status.History
	// A Sample is one point of a History.
	Sample = status.Sample
)

// The states, the worst first. The first four are problems. docs/status.md says what each means.
const (
	StateStopped      = status.StateStopped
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

// Status returns the site's state. It writes nothing. No peer is overdue before the result's method MarkOverdue is called.
func (s *Site) Status() (*Status, error) { return site.Get(s.site, status.Read) }

// Stopped returns why peers are stopped. Those that a person has mended resume with the next [Site.Apply].
func (s *Site) Stopped() ([]*StoppedError, error) { return site.Get(s.site, status.Stopped) }

// Histories returns those of the peers that anything was sent to or applied from, in no order.
func (s *Site) Histories() ([]History, error) { return site.Get(s.site, status.Histories) }
