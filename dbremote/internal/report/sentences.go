package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/sysremote"
)

// siteNotes returns sentences on the site as a whole.
func siteNotes(s *sysremote.Status) (sentences []string) {
	if s.Standby {
		sentences = append(sentences, "This site is a standby, which can be promoted if its consolidated site is lost.")
	}
	if s.Captured > 0 {
		sentences = append(sentences, fmt.Sprintf("The next run will pick up about %s.", Counted(s.Captured, "new change")))
	}
	if s.Conflicts > 0 {
		sentences = append(sentences, "To see the values that lost "+Counted(s.Conflicts, "conflict")+", run: dbremote exceptions")
	}
	for _, u := range s.Undone {
		sentences = append(sentences, fmt.Sprintf("%s could not apply what was written here to %s of %s, and has undone it here, last %s. %s",
			parentOf(s), Counted(u.Rows, "row"), u.Table, ago(&u.Last, s.Time), u.Remedy))
	}
	for _, f := range s.Failures {
		if !slices.ContainsFunc(s.Problems, func(p sysremote.Problem) bool { return strings.HasSuffix(p.Cause, f.Cause) }) {
			sentences = append(sentences, fmt.Sprintf("The last run has failed (this began %s): %s", ago(&f.Since, s.Time), f.Cause))
		}
	}
	sentences = append(sentences, auditNotes(s)...)
	if log := s.Log; log.KeptFor != "" {
		sentences = append(sentences, fmt.Sprintf("The log holds %s. %s keeps it from being pruned: it needs %s, the oldest logged %s.",
			formatBytes(log.Bytes), log.KeptFor, formatBytes(log.KeptBytes), ago(log.Oldest, s.Time)))
	}
	return sentences
}

// auditNotes says how long a write that no trigger saw may have gone unnoticed.
func auditNotes(s *sysremote.Status) []string {
	if len(s.Audits) == 0 {
		return nil
	}
	checked := func(a sysremote.AuditStatus) time.Time { return *cmp.Or(a.Checked, new(time.Time)) }
	oldest := slices.MinFunc(s.Audits, func(a, b sysremote.AuditStatus) int { return checked(a).Compare(checked(b)) })
	if oldest.Checked == nil {
		return []string{fmt.Sprintf("Table %s has not yet been checked in full for writes that bypass triggers.", oldest.Table)}
	}
	return []string{fmt.Sprintf("Every table has been checked for writes that bypass triggers. The oldest check, of %s, was %s.",
		oldest.Table, ago(oldest.Checked, s.Time))}
}

// peerNotes returns sentences on one channel of one peer.
func peerNotes(p *sysremote.PeerStatus) (sentences []string) {
	if p.Advice != "" && p.Stopped == nil {
		sentences = append(sentences, p.Advice)
	}
	if p.Report != nil {
		sentences = append(sentences, p.Report.Failures...)
	}
	if v := p.Verification; v != nil {
		sentences = append(append(sentences, v.String()), v.Notes...)
	}
	return sentences
}

// consistencyPoints says up to which of a peer's commits this site has applied everything.
// There is a sentence for each group, and for each channel outside one.
func consistencyPoints(s *sysremote.Status, name string) (sentences []string) {
	var grouped []string
	for _, g := range s.Groups {
		if g.Peer == name {
			sentences, grouped = append(sentences, describeGroup(g, s.Time)), append(grouped, g.Channels...)
		}
	}
	channels := hasChannels(s)
	for _, p := range s.Peers {
		if p.Name != name || !p.Extracted || p.Joining != "" || slices.Contains(grouped, p.Channel) {
			continue
		}
		subject := "This site has"
		if channels {
			subject = "The channel " + p.Channel + " has"
		}
		point := describeCommit(int64(p.LogReceived), p.TimeCommitted)
		sentences = append(sentences, fmt.Sprintf("%s applied all from %s up to %s.", subject, name, point))
	}
	return sentences
}

func describeCommit(offset int64, logged *time.Time) string {
	if logged == nil {
		return fmt.Sprint("offset ", offset)
	}
	return fmt.Sprintf("offset %d, logged there at %s", offset, formatTime(*logged))
}

func describeGroup(g sysremote.GroupStatus, now time.Time) string {
	text := fmt.Sprintf("The group %s (%s: %s)", g.Name, g.Mode, cmp.Or(strings.Join(g.Channels, ", "), "no active channel"))
	switch point := describeCommit(int64(g.CommonPoint), g.CommonTime); {
	case len(g.Channels) == 0:
		text += " promises nothing."
	case g.Level:
		text += fmt.Sprintf(" is consistent with %s as of %s.", g.Peer, point)
	default:
		text += fmt.Sprintf(" has applied all from %s up to %s, and parts of what follows.", g.Peer, point) +
			" A run of all its channels brings them to one point."
	}
	if g.WaitingFor != "" && g.WaitingSince != nil {
		text += fmt.Sprintf(" It has waited for the channel %s for %s.", g.WaitingFor, formatAge(*g.WaitingSince, now))
	}
	if len(g.Off) > 0 {
		text += fmt.Sprintf(" Switched off: %s.", strings.Join(g.Off, ", "))
	}
	return text
}

// waitingGroups returns a sentence on each group of a remote's channels that waits.
// The consolidated site's groups are left to consistencyPoints.
func waitingGroups(s *sysremote.Status, parent string) (sentences []string) {
	for _, g := range s.Groups {
		if g.Peer != parent && g.WaitingFor != "" {
			sentences = append(sentences, describeGroup(g, s.Time))
		}
	}
	return sentences
}

// parentOf returns the consolidated site's name, or "".
func parentOf(s *sysremote.Status) string {
	if i := slices.IndexFunc(s.Peers, func(p sysremote.PeerStatus) bool { return p.Consolidated }); i >= 0 {
		return s.Peers[i].Name
	}
	return ""
}
