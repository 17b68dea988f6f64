// Package simulator drives real sites in one process, through a link that loses,
// repeats, reorders and damages messages, and crashes their agents between any two
// durable steps. A seed decides everything, so a failure can be replayed:
//
//	go test ./testsuite/simulator -run 'Brawl' -first 1234 -seeds 1 -v
//
// With -shrink, a story of foreign keys that fails is cut down to the steps that it needs.
//
// Faults come first. Then comes a calm, in which the sites must agree and fall silent.
package simulator
