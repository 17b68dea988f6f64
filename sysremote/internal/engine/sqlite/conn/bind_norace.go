//go:build !race

package conn

// bindsInPlace lets SQLite read a huge value where it is.
const bindsInPlace = true
