package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// A commit becomes visible some time after its last write to the file. So after each file event
	// the database is checked at intervals that double from firstCheckDelay to idleCheckDelay.
	// The checks go on at that interval, in case an event is lost.
	firstCheckDelay = 500 * time.Microsecond
	idleCheckDelay  = 5 * time.Second
	// unwatchedCheckDelay is the interval where there are no file events.
	unwatchedCheckDelay = 200 * time.Millisecond
	// commitBatchDelay lets a busy application's commits share a message.
	commitBatchDelay = 20 * time.Millisecond
)

// watchCommits signals whenever another connection has committed, until ctx ends.
func (a *Agent) watchCommits(ctx context.Context, commits chan<- struct{}) {
	written, slowest := make(chan struct{}, 1), idleCheckDelay
	if stop, err := watchFiles(a.options.Database, written); err == nil {
		defer stop()
	} else {
		slowest = unwatchedCheckDelay
		if !errors.Is(err, errors.ErrUnsupported) {
			a.options.Logger.Info(fmt.Sprintf("Polling the database, which cannot be watched: %v.", err))
		}
	}
	for wait := firstCheckDelay; ; {
		longest := slowest
		if changed, err := a.site.Changed(); err != nil {
			// The next pass reports a fault that lasts. A server that is down is not to be dialled at every check.
			longest = idleCheckDelay
		} else if changed {
			signal(commits)
			sleep(ctx, commitBatchDelay)
		}
		select {
		case <-written:
			wait = firstCheckDelay
			sleep(ctx, firstCheckDelay)
		case <-time.After(wait):
			wait = min(2*wait, longest)
		case <-ctx.Done():
			return
		}
	}
}

// watchFiles signals writes to a database and to its journals, which come and go.
func watchFiles(database string, written chan<- struct{}) (stop func(), err error) {
	// Elsewhere a watch opens the files, and closing one would drop SQLite's locks on it.
	if database == "" || runtime.GOOS != "linux" && runtime.GOOS != "windows" {
		return nil, errors.ErrUnsupported
	}
	if database, err = filepath.EvalSymlinks(database); err != nil {
		return nil, err
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	if err := watcher.Add(filepath.Dir(database)); err != nil {
		return nil, errors.Join(err, watcher.Close())
	}
	go func() {
		for range watcher.Errors {
			signal(written) // Events were lost.
		}
	}()
	go func() {
		for event := range watcher.Events {
			if isDatabaseFile(database, filepath.Base(event.Name)) && event.Op != fsnotify.Chmod {
				signal(written)
			}
		}
	}()
	return func() { _ = watcher.Close() }, nil
}

// isDatabaseFile reports whether name is that of a database's file, or of one that SQLite keeps beside it.
func isDatabaseFile(database, name string) bool {
	suffix, ok := strings.CutPrefix(name, filepath.Base(database))
	return ok && database != "" && slices.Contains([]string{"", "-wal", "-shm", "-journal"}, suffix)
}

// signal never waits: one pending signal stands for any number.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
