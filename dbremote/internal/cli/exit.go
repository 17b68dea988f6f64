package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"example.org/dbremote/conf"
	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

const (
	exitOK       = 0
	exitFailed   = 1
	exitUsage    = 2
	exitPerson   = 3
	exitTryLater = 75
)

// exitPrecedence orders the statuses: of several errors, the first status here that holds wins.
var exitPrecedence = []int{exitUsage, exitFailed, exitPerson, exitTryLater, exitOK}

// A needsPersonError describes a state of the site that only a person can correct.
type needsPersonError string

func (e needsPersonError) Error() string { return string(e) }

func usagef(format string, args ...any) error {
	return &sysremote.UsageError{Reason: fmt.Sprintf(format, args...)}
}

// exit prints each error on a line of its own, and returns the exit status.
func (a *app) exit(err error) int {
	rank := len(exitPrecedence) - 1
	for _, err := range unjoin(errors.Join(err, a.console.finish())) {
		text := errorText(err)
		if errors.Is(err, context.Canceled) {
			text = "interrupted: nothing is lost, and the command can be run again"
		}
		level := slog.LevelError
		if hasType[overlapError](err) {
			level = levelSummary
		}
		a.console.log(level, text, errorAttrs(err)...)
		rank = min(rank, slices.Index(exitPrecedence, exitStatus(err)))
	}
	return exitPrecedence[rank]
}

func errorAttrs(err error) []slog.Attr {
	attrs := []slog.Attr{slog.Int("exit_status", exitStatus(err))}
	if stopped, ok := errors.AsType[*sysremote.StoppedError](err); ok {
		attrs = append(attrs, slog.String("peer", stopped.Peer))
	}
	return attrs
}

func exitStatus(err error) int {
	link, isLink := errors.AsType[*transport.Error](err)
	bad, isBad := errors.AsType[*sysremote.BadMessageError](err)
	busy := errors.Is(err, sysremote.ErrTaken) || errors.Is(err, sysremote.ErrBusy)
	switch {
	case hasType[*sysremote.UsageError](err), hasType[*conf.Error](err):
		return exitUsage
	case hasType[*sysremote.StoppedError](err), hasType[needsPersonError](err), isBad && bad.Newer:
		return exitPerson
	case busy, errors.Is(err, context.Canceled), isLink && link.Temporary():
		return exitTryLater
	default:
		return exitFailed
	}
}

func hasType[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// unjoin undoes [errors.Join]. An error that wraps several in one sentence stays whole.
func unjoin(err error) []error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || len(joined.Unwrap()) == 0 || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return []error{err}
	}
	var all []error
	for _, part := range joined.Unwrap() {
		all = append(all, unjoin(part)...)
	}
	return all
}
