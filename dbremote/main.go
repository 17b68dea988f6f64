// Dbremote keeps copies of a database in step between sites that are rarely online.
package main

import (
	"os"

	"example.org/dbremote/dbremote/internal/cli"
)

// spareHeap makes the garbage collector wait until there is some work for it. A run keeps little and
// discards much, so it would otherwise collect every few megabytes. These bytes are never touched, and so take no memory.
var spareHeap []byte

func main() {
	spareHeap = make([]byte, 12<<20)
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
