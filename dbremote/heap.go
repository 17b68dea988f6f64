package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go collects garbage once there is as much of it as there is memory in use. Beside a huge value that is needlessly much, as
// bytes without pointers cost the collector no work. So from hugeHeapBytes of those, less garbage is allowed.
const (
	hugeHeapBytes   = 56 << 20
	minGarbageBytes = 8 << 20
)

// limitGarbage sets the collector's pace now and after each collection, unless the user has set one.
func limitGarbage() {
	if os.Getenv("GOGC") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/gc/gogc:percent"}}
	metrics.Read(heap)
	live, withPointers, percent := heap[0].Value.Uint64(), heap[1].Value.Uint64(), uint64(100)
	if live > withPointers+hugeHeapBytes {
		percent = max(100*max(withPointers, minGarbageBytes)/live, 1)
	}
	if percent != heap[2].Value.Uint64() {
		debug.SetGCPercent(int(percent))
	}
	afterCollection(limitGarbage)
}

func afterCollection(f func()) { runtime.AddCleanup(new(*byte), func(f func()) { f() }, f) }
