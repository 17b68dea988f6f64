package sqltoken

import "strings"

// MayCap reports whether a condition may refuse a column's value for being too high. It
// does not if each mention of the column only sets it a lower bound, or rules out one value.
func (ts Tokens) MayCap(column string) bool {
	for i, t := range ts {
		if !t.IsName() || !strings.EqualFold(t.Name(), column) {
			continue
		}
		before, after := ts.At(i-2).Text+ts.At(i-1).Text, ts.At(i+1).Text+ts.At(i+2).Text
		isGreater := strings.HasPrefix(after, ">") || strings.HasSuffix(before, "<") || strings.HasSuffix(before, "<=")
		differs := strings.HasPrefix(after, "<>") || strings.HasPrefix(after, "!=") ||
			strings.HasSuffix(before, "<>") || strings.HasSuffix(before, "!=")
		if !isGreater && !differs && !ts.At(i+1).Is("IS") {
			return true
		}
	}
	return false
}
