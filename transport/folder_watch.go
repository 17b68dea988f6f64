package transport

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"
)

// watch follows the root as well as the inbox, which may come and go.
func (f *localFolder) watch(ctx context.Context, address string, arrived func()) error {
	events, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer events.Close()
	addWatches := func() error {
		return f.monitor.run(ctx, func() error { return f.addWatches(events, address) })
	}
	if err := addWatches(); err != nil {
		return err
	}
	arrived()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-events.Errors:
			if !errors.Is(err, fsnotify.ErrEventOverflow) {
				return err
			}
			arrived()
		case event := <-events.Events:
			name, inRoot := filepath.Base(event.Name), filepath.Dir(event.Name) == f.root
			switch {
			case event.Name == f.root, inRoot && strings.EqualFold(name, address):
				if err := addWatches(); err != nil {
					return err
				}
				arrived()
			case !inRoot && event.Has(fsnotify.Create|fsnotify.Write) && !isTemp(name) && !isAside(name) && !isCopyInProgress(name):
				arrived()
			}
		}
	}
}

func (f *localFolder) addWatches(events *fsnotify.Watcher, address string) error {
	err := events.Add(f.root)
	if errors.Is(err, fs.ErrNotExist) {
		return errNoRoot()
	}
	if err != nil {
		return err
	}
	dir, err := (&fileInboxes{fileSystem: f}).inbox(address)
	if err == nil {
		err = events.Add(f.path(dir))
	}
	return ignoreGone(err)
}
