package transport

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/jlaffaye/ftp"
)

// readDir takes the names from MLSD or else NLST, whose forms are standard. What LIST says is
// meant for people, and the client drops the lines that it cannot parse, so that only adds details.
func (s *ftpSession) readDir(dir string, wanted func(name string) bool) ([]dirEntry, error) {
	// Some servers list a missing folder as empty, and take a path for a pattern.
	if err := s.findDir(dir); err != nil {
		return nil, err
	}
	if s.conn.IsTimePreciseInList() { // the server has MLSD
		if entries, unparsed, err := s.listDetails(); err == nil && unparsed == 0 || err != nil && !isFinal(err) {
			return entries, err
		}
	}
	names, err := s.listNames()
	if isUnknownCommand(err) {
		return s.listWithoutNames(dir)
	}
	if err != nil {
		entries, err := s.listDespite(err)
		return entries, s.ignoreEmpty(dir, err, func() error {
			_, err := s.listNames()
			_, err = s.listDespite(err)
			return err
		})
	}
	// NLST may leave folders out, and those are all that is sought in the root.
	if names = slices.DeleteFunc(names, func(name string) bool { return !wanted(name) }); len(names) == 0 && dir != "." {
		return nil, nil
	}
	return s.describe(dir, names, wanted)
}

// isFinal reports whether the server refused a command, and the session can go on.
func isFinal(err error) bool {
	return ftpStatus(err) >= ftp.StatusBadCommand || ftpStatus(err) == ftp.StatusFileActionIgnored
}

func isUnknownCommand(err error) bool {
	return ftpStatus(err) >= ftp.StatusBadCommand && ftpStatus(err) <= ftp.StatusNotImplementedParameter
}

func (s *ftpSession) listNames() (names []string, err error) {
	lines, err := s.conn.NameList("")
	for _, line := range lines {
		if name := path.Base(line); strings.Trim(name, "./") != "" { // Some servers give paths.
			names = append(names, name)
		}
	}
	return names, s.listingError(err)
}

func (s *ftpSession) listDetails() (entries []dirEntry, unparsed int, err error) {
	s.dialer.listing = new(strings.Builder)
	defer func() { s.dialer.listing = nil }()
	found, err := s.conn.List("")
	for _, e := range found {
		entries = append(entries, dirEntry{path.Base(e.Name), e.Type == ftp.EntryTypeFile, int64(e.Size), e.Time})
	}
	for line := range strings.Lines(s.dialer.listing.String()) {
		if words := strings.Fields(line); len(words) > 0 && !strings.EqualFold(words[0], "total") {
			unparsed++
		}
	}
	return entries, unparsed - len(found), s.listingError(err)
}

// listingError knows how vsftpd answers for a folder that it may enter but not read: as a success.
func (s *ftpSession) listingError(err error) error {
	if err = ignoreSuccess(err); err == nil && mentions(s.dialer.lastReply.text, "failed to open directory") {
		return fmt.Errorf("%w: %s", fs.ErrPermission, s.dialer.lastReply.text)
	}
	return err
}

func (s *ftpSession) listWithoutNames(dir string) ([]dirEntry, error) {
	entries, unparsed, err := s.listDetails()
	if err != nil {
		return nil, s.ignoreEmpty(dir, err, func() error { _, _, err := s.listDetails(); return err })
	}
	if unparsed > 0 {
		return nil, newServerError(Refused, "the server lists its folders in an unknown form", "have it allow the command MLSD or NLST")
	}
	return entries, nil
}

// listDespite tries LIST, for a server that forbids only NLST. An empty list does not show that the folder may be read.
func (s *ftpSession) listDespite(refusal error) ([]dirEntry, error) {
	if !isFinal(refusal) || saysEmpty(refusal) {
		return nil, refusal
	}
	entries, unparsed, err := s.listDetails()
	switch {
	case err != nil && !isFinal(err):
		return nil, err
	case err != nil || unparsed > 0 || len(entries) == 0:
		return nil, refusal
	}
	return entries, nil
}

func saysEmpty(refusal error) bool {
	return mentions(refusal.Error(), "no files", "is empty", "no data sets")
}

// ignoreEmpty drops the refusal with which some servers answer for an empty folder. Its code is also that of a folder
// that may not be read. Unless its words are plain, it shows only by whether the folder is listed once it has a file.
func (s *ftpSession) ignoreEmpty(dir string, refusal error, list func() error) error {
	if status := ftpStatus(refusal); status != ftp.StatusFileUnavailable && status != ftp.StatusFileActionIgnored {
		return refusal
	}
	if saysEmpty(refusal) {
		return nil
	}
	probe := s.path(path.Join(dir, newTempName()))
	err := ignoreSuccess(s.conn.Stor(probe, strings.NewReader("\n")))
	if err == nil {
		err = list()
		_ = s.conn.Delete(probe) // If this fails, a later listing deletes it.
	}
	if isFinal(err) && ftpStatus(refusal) == ftp.StatusFileUnavailable {
		return fmt.Errorf("%w: %w", fs.ErrPermission, refusal)
	}
	return err
}

// describe takes each name's details from LIST, and asks for those that it lacks one by one.
func (s *ftpSession) describe(dir string, names []string, wanted func(name string) bool) (entries []dirEntry, err error) {
	details, _, err := s.listDetails()
	if err != nil && !isFinal(err) {
		return nil, err
	}
	named, described := make(map[string]bool, len(names)), map[string]bool{}
	for _, name := range names {
		named[name] = true
	}
	for _, e := range details {
		// A name that NLST lacks may come from a line that was parsed wrongly.
		if wanted(e.name) && (named[e.name] || !e.regular || s.hasFile(dir, e.name)) {
			entries, described[e.name] = append(entries, e), true
		}
	}
	for _, name := range names {
		// Some servers answer NLST as they do LIST, with the name last.
		if last := name[strings.LastIndex(name, " ")+1:]; last != name && !described[name] && !s.hasFile(dir, name) && s.hasFile(dir, last) {
			name = last
		}
		if described[name] {
			continue
		}
		e, err := s.ask(path.Join(dir, name))
		if err != nil {
			return nil, err
		}
		entries, described[name] = append(entries, e), true
	}
	return entries, nil
}

func (s *ftpSession) hasFile(dir, name string) bool {
	_, err := s.conn.FileSize(s.path(path.Join(dir, name)))
	return err == nil
}

// ask takes for a file whatever cannot be entered.
func (s *ftpSession) ask(name string) (e dirEntry, err error) {
	e = dirEntry{name: path.Base(name), regular: true}
	if e.size, err = s.conn.FileSize(s.path(name)); isFinal(err) {
		err = s.findDir(name)
		e.size, e.regular = -1, err != nil
	}
	if err != nil && !isFinal(err) && !errors.Is(err, fs.ErrNotExist) {
		return e, err
	}
	e.modified, _ = s.conn.GetTime(s.path(name)) // Not every server tells it.
	return e, nil
}
