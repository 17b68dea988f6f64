package postgres

import (
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

func oidText(oid uint32) string { return strconv.FormatUint(uint64(oid), 10) }

// parseOID and number read what the server has written. They return 0 for NULL.
func parseOID(text string) uint32 {
	oid, _ := strconv.ParseUint(text, 10, 32)
	return uint32(oid)
}

func number[T string | []byte](text T) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}

func commas(items []string) string { return strings.Join(items, ", ") }

func digest(text string) int64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return int64(h.Sum64() >> 1)
}
