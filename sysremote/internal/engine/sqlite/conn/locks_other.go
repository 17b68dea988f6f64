//go:build !linux

package conn

// OpenElsewhere is always true where the system does not tell.
func (Locks) OpenElsewhere() bool { return true }
