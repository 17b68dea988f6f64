// Package protocol holds the arithmetic and the bytes of a verification. It does no I/O.
//
// The sites exchange a series of [Step] values. A [RowHasher] gives each row two hashes that are the same
// at both sites, whatever their engines: a key hash, which places the row in one of the [Ranges], and a
// checksum of its values. Each site adds up the checksums of each range in [RangeSums]. Ranges whose totals
// differ are split until they are small. A [KeyList] then collects their keys, and those rows are
// compared one by one.
//
// docs/internals/verify.md explains the steps, and why rows that are being written raise no false alarm.
package protocol
