package sysremote

import (
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/inbox"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/site"
)

var (
	// ErrBusy means that the database stayed locked. Nothing is lost; try later.
	ErrBusy = engine.ErrBusy
	// ErrTaken means that another agent has the channel.
	ErrTaken = engine.ErrLockHeld
	// ErrPassword means that the database's server has not taken the password, or the lack of one.
	ErrPassword = engine.ErrPassword
	// ErrNotMessage means that some bytes are somebody else's file.
	ErrNotMessage = message.ErrNotMessage
)

type (
	// A UsageError is a request that cannot be right, whatever the database holds.
	UsageError = site.UsageError
	// A BadMessageError is a message that this site cannot use, and that may be set aside.
	BadMessageError = inbox.BadMessageError
	// A StoppedError says why a peer's changes are not applied until a person acts.
	StoppedError = site.StoppedError
	// A RefusedError is a request that changed nothing, and that other options or another database would let through.
	RefusedError = site.RefusedError
	// A Refusal is the kind of a [RefusedError]. Later releases may add others.
	Refusal = site.Refusal
)

// The kinds of refusal.
const (
	// NotASite comes from [Open].
	NotASite = site.NotASite
	// NothingToUninstall and WouldLoseData come from [Uninstall].
	NothingToUninstall = site.NothingToUninstall
	WouldLoseData      = site.WouldLoseData
	// AlreadyExtracted, AlreadyInvited and AddressTaken are about the remote that is named.
	AlreadyExtracted = site.AlreadyExtracted
	AlreadyInvited   = site.AlreadyInvited
	AddressTaken     = site.AddressTaken
	// AlreadyThisRemote, RowsInCopy and RowsInTarget are about the database that [Site.Extract] is to fill.
	AlreadyThisRemote = site.AlreadyThisRemote
	RowsInCopy        = site.RowsInCopy
	RowsInTarget      = site.RowsInTarget
	// NeedsNewDatabase and RowsAtJoin come from [Join].
	NeedsNewDatabase = site.NeedsNewDatabase
	RowsAtJoin       = site.RowsAtJoin
)
