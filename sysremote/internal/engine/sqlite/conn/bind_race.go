//go:build race

package conn

// bindsInPlace is false, since the race detector's checks refuse a pointer into Go's heap that has been a number.
const bindsInPlace = false
