package postgres

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
)

// A publication FOR ALL TABLES carries the agent's tables too. So the key that wraps their secrets is kept in
// sequences, which no such publication and no dump of the schema has, while backups, full dumps and standbys do.
// Only the upper half of each counts, so that a script which moves all sequences ahead does no harm.
var wrappingSequences = mapped(strings.Split("abcdef", ""), func(letter string) string { return ourName + "." + ourName + "wrap" + letter })

func (db *database) WrappingKey(create bool) ([]byte, error) {
	if db.tx.wrappingKey != nil {
		return db.tx.wrappingKey, nil
	}
	there, err := db.main.value("SELECT bool_and(to_regclass(name) IS NOT NULL) FROM unnest($1::text[]) name",
		"{"+commas(wrappingSequences)+"}")
	if err != nil || there != sqlTrue && !create {
		return nil, err
	}
	if there != sqlTrue {
		if err := db.createWrappingKey(); err != nil {
			return nil, err
		}
	}
	parts := mapped(wrappingSequences, func(name string) string { return "(SELECT last_value >> 32 FROM " + name + ")" })
	text, err := db.main.value("SELECT concat_ws(' ', " + commas(parts) + ")")
	key := sha256.Sum256([]byte(text))
	if db.tx.open && err == nil {
		db.tx.wrappingKey = key[:]
	}
	return key[:], err
}

func (db *database) createWrappingKey() error {
	for _, name := range wrappingSequences {
		var random [4]byte
		rand.Read(random[:])
		value := uint64(binary.BigEndian.Uint32(random[:])>>1)<<32 | 1<<31
		if err := db.main.exec("CREATE SEQUENCE IF NOT EXISTS " + name); err != nil {
			return err
		}
		if _, err := db.main.value("SELECT setval($1, $2)", name, fmt.Sprint(value)); err != nil {
			return err
		}
		if err := db.control.keepPrivate("SEQUENCE", name); err != nil {
			return err
		}
	}
	return nil
}
