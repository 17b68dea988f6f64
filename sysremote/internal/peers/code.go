package peers

import (
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/site"
)

// checkDigits follow the offset in a confirmation code. They are keyed and cover the tag,
// so a misread digit, another site's or channel's code or a restored database all show.
const checkDigits = 8

// ConfirmCode returns a confirmation that one person can read out to another. It is all digits, which any two people share.
func ConfirmCode(key *message.Key, receiver, channel string, mark offsets.Mark) string {
	check := binary.BigEndian.Uint64(key.Sign(fmt.Sprintf("confirm %s %s %d %d", receiver, channel, mark.Offset, mark.Tag))) % 1e8
	digits := fmt.Sprintf("%d%0*d", mark.Offset, checkDigits, check)
	var groups []string
	for ; len(digits) > 4; digits = digits[:len(digits)-4] {
		groups = append([]string{digits[len(digits)-4:]}, groups...)
	}
	return strings.Join(append([]string{digits}, groups...), "-")
}

func digitsOf(code string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Dash, r) {
			return -1
		}
		return r
	}, code)
}

// ConfirmByCode records the confirmation that a peer's [ConfirmCode] stands for.
func ConfirmByCode(ctx context.Context, s *site.Site, peer, code string) error {
	digits := digitsOf(code)
	offset, err := strconv.ParseUint(digits[:max(len(digits)-checkDigits, 0)], 10, 63)
	if err != nil {
		return site.Usagef("%q is not a confirmation code: give all the digits that dbremote status shows at %s", code, peer)
	}
	return Update(ctx, s, peer, func(tx *site.ControlTx, p *State) error {
		key, err := Key(tx, p.Name)
		if err != nil {
			return err
		}
		for _, st := range p.Streams {
			entry, err := tx.Store.Log.Holding(st.Stream, offsets.Offset(offset))
			if err != nil {
				return err
			}
			for _, mark := range []offsets.Mark{{Offset: offsets.Offset(offset), Tag: entry.Mark.Tag}, st.ConfirmSent, st.Pruned} {
				if digitsOf(ConfirmCode(key, st.Peer, st.Channel, mark)) == digits {
					st.Confirm(mark)
					st.TimeReceived = tx.Now()
					return nil
				}
			}
		}
		return fmt.Errorf("%s is not a present code of %s, and nothing was confirmed: "+
			"have it read out again from dbremote status there", code, p.Name)
	})
}
