// Package promises keeps what others have come to rely on: the exported API, the commands
// and their JSON, and the formats of sites, messages and invitations.
//
// The first three are recorded in testdata, a promise on each line. A test fails when one no
// longer holds. What is new is promised once it is recorded:
//
//	go test ./testsuite/promises -record
//
// The formats have samples there: sites in the middle of their work, with their messages. Sites are upgraded
// late and one at a time, so every release must open them all. Their keys are those of no real site.
// -record writes only the samples that are missing. Never delete one whose format has been released.
package promises
