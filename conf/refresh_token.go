package conf

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"example.org/dbremote/internal/fileperm"
)

// A refreshToken is one that its service may replace, after which the former may be void. The new one goes into
// refresh_token_file. If there is none, or it cannot be written, it goes into a file that is named after a hash
// of the configured token, so that one which a person configures later takes over.
type refreshToken struct {
	configured *secret
	configFile string
}

// use implements [transport.OAuth.RefreshToken].
func (r refreshToken) use(exchange func(present string) (next string, err error)) error {
	// Agents of other channels run in processes of their own. Where nothing can be written, there is nothing to guard.
	for _, folder := range r.folders() {
		path := filepath.Join(folder, filepath.Base(r.configFile)+".token-lock")
		if folder != filepath.Dir(r.configFile) {
			_ = os.MkdirAll(folder, 0o700)
		}
		_ = fileperm.CreateCompanion(path, r.configFile)
		if lock := flock.New(path); lock.Lock() == nil {
			defer lock.Close()
			break
		}
	}
	configured, err := r.configured.read()
	if err != nil {
		return err
	}
	present, err := r.kept(configured)
	if err != nil {
		return err
	}
	next, err := exchange(present)
	if err != nil || next == present {
		return err
	}
	places := r.ownFiles(configured)
	if file, err := filepath.EvalSymlinks(r.configured.file); r.configured.file != "" && err == nil {
		places = append([]string{file}, places...)
	}
	for _, path := range places {
		if err = r.write(path, next); err == nil {
			return nil
		}
	}
	return fmt.Errorf("the service has replaced the refresh token, and this user cannot keep the new one in %s: %w", places[0], err)
}

// folders are the configuration's and, for an agent that may not write there, its user's.
func (r refreshToken) folders() []string {
	folders := []string{filepath.Dir(r.configFile)}
	if own, err := os.UserConfigDir(); err == nil {
		folders = append(folders, filepath.Join(own, "dbremote"))
	}
	return folders
}

func (r refreshToken) ownFiles(configured string) (paths []string) {
	hash := sha256.Sum256([]byte(configured))
	for _, folder := range r.folders() {
		paths = append(paths, filepath.Join(folder, fmt.Sprintf("dbremote-%x.token", hash[:8])))
	}
	return paths
}

// kept returns the latest token that has replaced the configured one, or else that.
func (r refreshToken) kept(configured string) (string, error) {
	latest, written := "", time.Time{}
	for _, path := range r.ownFiles(configured) {
		if info, err := os.Stat(path); err == nil && info.ModTime().After(written) {
			latest, written = path, info.ModTime()
		}
	}
	if latest == "" {
		return configured, nil
	}
	text, err := os.ReadFile(latest)
	if err != nil {
		return "", fmt.Errorf("the refresh token that was kept cannot be read: %w", err)
	}
	return strings.TrimSpace(string(text)), nil
}

// write leaves either token whole after a crash. The file is no more readable than the one that had the configured token.
func (r refreshToken) write(path, token string) error {
	model, limit := cmp.Or(r.configured.file, r.configFile), fs.FileMode(0o660)
	// A file that all may read does not show that its group needs the token.
	if info, err := os.Stat(model); r.configured.variable != "" || err != nil || info.Mode()&0o004 != 0 {
		limit = 0o600
	}
	temp := path + "." + rand.Text()[:8] + ".tmp"
	file, err := fileperm.OpenFile(temp, os.O_WRONLY, model, limit)
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	_, err = file.WriteString(token + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = folder.Sync() // Not every system can.
		folder.Close()
	}
	return nil
}
