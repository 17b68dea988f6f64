// Package invitation encodes the text that invites a database to become a remote, and the
// message with which it accepts. docs/internals/setup.md lays both out.
package invitation

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
)

// Version is the format that this package writes, and the newest that it reads.
const Version = 1

const (
	beginMark = "BEGIN DBREMOTE INVITATION"
	endMark   = "END DBREMOTE INVITATION"
	usedMark  = "USED DBREMOTE INVITATION"

	// maxText leaves room for a whole mail around an invitation, which itself has under a kilobyte.
	maxText = 4 << 20

	checksumSize = 6
	lineLength   = 64
	// maxDepth is far beyond any real tree, and keeps sums of depths small.
	maxDepth = 1 << 10
)

// What [Parse] may find instead of an invitation.
var (
	ErrForeign  = errors.New("it holds no invitation: name the file that dbremote invite wrote")
	ErrDamaged  = errors.New("the invitation is cut short or altered: copy it again, with its BEGIN and END lines")
	ErrUsed     = errors.New("the invitation has been used, and works only once: have another made with dbremote invite --replace")
	ErrTooLarge = fmt.Errorf("it is over %d MiB, too large for an invitation: copy only the lines from BEGIN to END", maxText>>20)
)

// A NewerError is an invitation in a format of a later release.
type NewerError struct{ Version int }

func (e *NewerError) Error() string {
	return fmt.Sprintf("the invitation has format version %d, and this dbremote reads up to %d: upgrade dbremote at this site", e.Version, Version)
}

// An Invitation holds what a database needs to become a remote, and to be sent its rows.
type Invitation struct {
	Remote       Party `json:"remote"`
	Consolidated Party `json:"consolidated"`
	// Link and Depth are the remote's.
	Link  string        `json:"link,omitempty"`
	Depth int           `json:"depth"`
	Terms catalog.Terms `json:"terms,omitzero"`
	// The first load follows the commit Start, with its Tag, and ends with Loaded.
	Start  offsets.Offset `json:"start"`
	Tag    offsets.Tag    `json:"tag"`
	Loaded offsets.Offset `json:"loaded"`
	// Settings are those of Engine that can only be chosen when a database is created.
	Engine   string            `json:"engine"`
	Settings map[string]string `json:"settings,omitempty"`
	// Key seals the acceptance, in which the remote's new key is encrypted to Public. A remote
	// that cannot answer has no Public, and uses Key for all its messages.
	Key    []byte `json:"key"`
	Public []byte `json:"public,omitempty"`
	// Former is what the consolidated site knew of the database that this one is to replace, if it was in step with one.
	Former *Former `json:"former,omitempty"`
	// Removed is a time in Unix milliseconds since which that site has deleted no row.
	Removed int64 `json:"removed,omitempty"`
}

// A Former lets a remote's database find out whether its consolidated site has all that it has, but for its unsettled changes.
type Former struct {
	// Proofs are made from the keys that the two may share.
	Proofs [][]byte `json:"proofs"`
	Epoch  int64    `json:"epoch,omitempty"`
	// Received is how far the remote's log was applied on each channel, and Sent how far the remote was sent ours.
	Received map[string]offsets.Mark `json:"received"`
	Sent     offsets.Vector          `json:"sent"`
}

// A Party is one of the two sites.
type Party struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

func (p Party) valid() bool {
	name, err := catalog.SiteName(p.Name)
	return err == nil && name == p.Name && p.Address != ""
}

// OneWay reports whether the remote is sent its load without having accepted.
func (i *Invitation) OneWay() bool { return len(i.Public) == 0 }

func (i *Invitation) valid() bool {
	sites := i.Remote.valid() && i.Consolidated.valid() && i.Remote.Name != i.Consolidated.Name
	numbers := i.Depth > 0 && i.Depth < maxDepth && i.Start >= 0 && i.Loaded > i.Start
	keys := len(i.Key) == keySize && (i.OneWay() || len(i.Public) == keySize)
	return sites && numbers && keys
}

// Text returns the invitation in short lines of characters that no mail or chat program changes.
func (i *Invitation) Text() (string, error) {
	content, err := json.Marshal(i)
	return armour(append([]byte{Version}, content...)), err
}

func armour(body []byte) string {
	lines := []string{beginMark}
	for line := range slices.Chunk(base64.RawStdEncoding.AppendEncode(nil, slices.Concat(body, checksum(body))), lineLength) {
		lines = append(lines, string(line))
	}
	return strings.Join(append(lines, endMark, ""), "\n")
}

func checksum(body []byte) []byte {
	sum := sha256.Sum256(body)
	return sum[:checksumSize]
}

// fillerPattern is what wrapping and quoting put between characters.
const fillerPattern = `[\s\pZ\p{Cf}>|]`

// markPattern matches a mark with filler anywhere in it.
func markPattern(mark string) string {
	return strings.Join(strings.Split(strings.ReplaceAll(mark, " ", ""), ""), fillerPattern+"*")
}

var armourPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("(?s)" + markPattern(beginMark) + "(.*?)" + markPattern(endMark))
})

// Parse reads the first invitation in a text, such as a saved mail.
func Parse(text string) (*Invitation, error) {
	if len(text) > maxText {
		return nil, ErrTooLarge
	}
	body, err := unarmour(text)
	if err != nil {
		return nil, err
	}
	if body[0] > Version {
		return nil, &NewerError{Version: int(body[0])}
	}
	i := new(Invitation)
	if body[0] == 0 || json.Unmarshal(body[1:], i) != nil || !i.valid() {
		return nil, ErrDamaged
	}
	return i, nil
}

// unarmour returns at least one byte. Every version has the same armour and checksum, so a newer one is not taken for damage.
func unarmour(text string) ([]byte, error) {
	match := armourPattern().FindStringSubmatch(text)
	switch {
	case match != nil:
	case strings.Contains(text, usedMark):
		return nil, ErrUsed
	case strings.Contains(text, beginMark) || strings.Contains(text, endMark):
		return nil, ErrDamaged
	default:
		return nil, ErrForeign
	}
	data, err := base64.RawStdEncoding.DecodeString(regexp.MustCompile(fillerPattern).ReplaceAllString(match[1], ""))
	size := len(data) - checksumSize
	if err != nil || size < 1 || !bytes.Equal(data[size:], checksum(data[:size])) {
		return nil, ErrDamaged
	}
	return data[:size], nil
}

// Spend replaces the first invitation in the text with a line for which [Parse] returns [ErrUsed].
func Spend(text string) string {
	if first := armourPattern().FindString(text); first != "" {
		return strings.ReplaceAll(text, first, usedMark)
	}
	return text
}
