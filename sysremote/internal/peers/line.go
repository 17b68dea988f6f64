package peers

import (
	"cmp"
	"time"

	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

const (
	// minLineLimit is the size below which the login takes more of a line than the message does.
	minLineLimit = 4 << 10
	// lineLimitDoubles this often, so that a line which has become better is used well again.
	lineLimitDoubles = 24 * time.Hour
)

// LineLimit returns the most bytes that a stream's line is trusted to carry in one message, or 0 for any number.
func LineLimit(st *store.StreamState, now time.Time) int {
	limit := st.LineLimit << min(now.Sub(st.TimeLimited).Abs()/lineLimitDoubles, 30)
	if limit >= site.MaxMessage {
		return 0
	}
	return int(limit)
}

// SmallerThan returns the limit to try after a message of that size did not get through, or 0 if size is not the cause.
// moved is how far its transfer came, or 0.
func SmallerThan(size, moved int) int {
	if size <= minLineLimit {
		return 0
	}
	return max(min(size/4, cmp.Or(moved/2, size)), size/16, minLineLimit)
}

// LimitLine lowers a stream's limit, unless it is lower already.
func LimitLine(st *store.StreamState, limit int, now time.Time) {
	limit = min(limit, site.MaxMessage)
	if present := LineLimit(st, now); limit >= minLineLimit && (present == 0 || limit < present) {
		st.LineLimit, st.TimeLimited = int64(limit), now
	}
}
