package change

// An Insert of a remote's first load has no time of writing, and carries its row's hidden rowid in Time, since
// format 1 has no other number that earlier releases pass over. The mask keeps it far from any real time.
const (
	rowidMask = -0x5a5a_0000_0000_0000
	realTimes = 1 << 48
)

// SetRowid gives an Insert the hidden rowid that its row has where it is copied from.
func (c *Change) SetRowid(rowid int64) {
	c.Time = rowid ^ rowidMask
	if _, ok := c.Rowid(); !ok {
		c.Time = 0
	}
}

// Rowid returns what SetRowid has given.
func (c *Change) Rowid() (rowid int64, ok bool) {
	return c.Time ^ rowidMask, c.Time > realTimes || c.Time < -realTimes
}
