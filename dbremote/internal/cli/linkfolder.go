package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.org/dbremote/transport"
)

// configuredFolder is the configuration's default link if that is a folder, which
// a new site must create. A server's URL stays out of the database: its login is this machine's.
func (a *app) configuredFolder() string {
	folder, _ := transport.Folder(a.config.Default().Settings.URL)
	return folder
}

// normalizeLink returns a link as it is stored, or "" for "".
func normalizeLink(link string) (string, error) {
	if link == "" {
		return "", nil
	}
	url, err := transport.Normalize(link, "")
	if err != nil {
		return "", usagef("%v", err)
	}
	return url, nil
}

// storeLink passes a link's URL to store. It first creates the link's folder, which a run
// never does, and removes that again if store fails.
func storeLink(link string, store func(url string) error) error {
	url, err := normalizeLink(link)
	if err != nil {
		return err
	}
	folder, isFolder := transport.Folder(url)
	if url == "" || !isFolder {
		return store(url)
	}
	created := missingFolders(folder)
	if err = os.MkdirAll(folder, 0o777); err != nil {
		err = fmt.Errorf("cannot create the link's folder: %w", err)
	} else {
		err = store(url)
	}
	if err != nil {
		for _, path := range created {
			_ = os.Remove(path) // It fails, as it should, if someone has put a file there since.
		}
	}
	return err
}

// missingFolders returns path and those of its parents that do not exist, innermost first.
func missingFolders(path string) []string {
	var missing []string
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, path)
	}
	return missing
}
