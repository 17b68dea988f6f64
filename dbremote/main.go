// Dbremote keeps copies of a database in step between sites that are rarely online.
package main

import (
	"os"
	"runtime"

	"example.org/dbremote/dbremote/internal/cli"
)

// spareHeapBytes count as in use, so that the garbage collector waits until there is some work for it. A run keeps little
// and discards much, and would otherwise collect every few megabytes. They are never touched, and so take no memory.
const spareHeapBytes = 12 << 20

func main() {
	spare := make([]byte, spareHeapBytes)
	afterCollection(limitGarbage)
	status := cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	runtime.KeepAlive(spare)
	os.Exit(status)
}
