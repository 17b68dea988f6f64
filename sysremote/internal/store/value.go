package store

import (
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/delta"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/memory"
)

// A large value that an edit may start from is stored once, under its hash, in compressed pieces.
// It stays as long as it has a use, and a use lasts until its stream's log is pruned past it.
var (
	valueTable = engine.ControlTable{
		Name: "sysremotevalue", Key: []string{"hash", "piece"}, Large: true,
		Columns: []engine.ControlColumn{blob("hash"), integer("piece"), blob("content")},
	}
	valueUseTable = engine.ControlTable{
		Name: "sysremotevalueuse", Key: []string{"user_name", "channel", "purpose", "hash"}, Index: []string{"hash"},
		Columns: []engine.ControlColumn{text("user_name"), text("channel"), integer("purpose"), blob("hash"), integer("log_offset")},
	}
)

// A Purpose is why a hash is on record for a stream.
type Purpose int

const (
	// OurBase is a value that an edit in our log starts from.
	OurBase Purpose = iota
	// TheirBase is a value that is not in its table, and that an edit of the peer's may start from.
	TheirBase
	// Asked is a request for values that we have logged. It has no value.
	Asked
	// Answered is a request of the peer's that we have met. It has no value.
	Answered
	// Ended is a request of ours whose answer the main channel has passed. It has no value.
	Ended
)

// A Use is a hash on record for some peers, until their log on a channel is pruned up to an offset.
type Use struct {
	Hash    delta.Hash
	Purpose Purpose
	Peers   []string
	Channel string
	Offset  offsets.Offset
}

// Values stores the large values that edits start from.
type Values struct{ conn }

const valuePieceSize = 1 << 20

var (
	valueCompressor = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithWindowSize(valuePieceSize))
	})
	valueDecompressor = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*valuePieceSize))
	})
)

func hashValue(hash delta.Hash) change.Value { return change.Bytes(hash[:]) }

// Keep stores the content that has the use's hash, unless it is there, and records the use.
func (s Values) Keep(use Use, content string) error {
	stored, err := s.Has(use.Hash)
	if err == nil && !stored {
		err = s.add(use.Hash, content)
	}
	if err != nil {
		return err
	}
	return s.Note(use)
}

func (s Values) add(hash delta.Hash, content string) error {
	z, err := valueCompressor()
	for piece := 0; err == nil && content != ""; piece++ {
		size := min(len(content), valuePieceSize)
		packed := z.EncodeAll(memory.Bytes(content[:size]), nil)
		content = content[size:]
		err = s.exec("INSERT INTO sysremotevalue VALUES(?, ?, ?)", hashValue(hash), change.Int(piece), change.Borrow(packed))
	}
	return err
}

// Note records a use, in place of an earlier one.
func (s Values) Note(use Use) error {
	rows := make([]change.Row, len(use.Peers))
	for i, peer := range use.Peers {
		rows[i] = Stream{Peer: peer, Channel: use.Channel}.args(change.Int(use.Purpose), hashValue(use.Hash), change.Int(use.Offset))
	}
	return s.put(valueUseTable, rows...)
}

// Noted reports whether a stream has a use.
func (s Values) Noted(stream Stream, purpose Purpose, hash delta.Hash) (bool, error) {
	return s.exists("SELECT 1 FROM sysremotevalueuse WHERE user_name = ? AND channel = ? AND purpose = ? AND hash = ?",
		stream.args(change.Int(purpose), hashValue(hash))...)
}

// Has reports whether a value is stored.
func (s Values) Has(hash delta.Hash) (bool, error) {
	return s.exists("SELECT 1 FROM sysremotevalue WHERE hash = ?", hashValue(hash))
}

var errValueDamaged = errors.New("a value in sysremotevalue is damaged: restore the database")

// Get returns the content with that hash, or "".
func (s Values) Get(hash delta.Hash) (string, error) {
	pieces, err := s.number("SELECT count(*) FROM sysremotevalue WHERE hash = ?", hashValue(hash))
	if pieces == 0 {
		return "", err
	}
	z, err := valueDecompressor()
	if err != nil {
		return "", err
	}
	var content []byte
	if pieces > 1 {
		memory.MakeRoom(int(pieces * valuePieceSize))
		content = make([]byte, 0, (pieces+1)*valuePieceSize)
	}
	for piece := range pieces {
		packed, err := s.bytes("SELECT content FROM sysremotevalue WHERE hash = ? AND piece = ?", hashValue(hash), change.Int(piece))
		if err != nil {
			return "", err
		}
		part, err := z.DecodeAll(memory.Bytes(packed), content[len(content):])
		if err != nil {
			return "", errValueDamaged
		}
		content = append(content, part...)
	}
	whole := change.Borrow(content).Bytes()
	if delta.HashOf(whole) != hash {
		return "", errValueDamaged
	}
	return whole, nil
}

// EachBase calls each for the values that the edits in a stream's log start from, after an offset.
func (s Values) EachBase(stream Stream, after offsets.Offset, each func(content string) error) error {
	query := "SELECT hash FROM sysremotevalueuse WHERE user_name = ? AND channel = ? AND purpose = ? AND log_offset > ? AND hash > ? ORDER BY hash"
	return s.scan(query, stream.args(change.Int(OurBase), change.Int(after), change.BlobOf("")), func(r change.Row) (bool, error) {
		var hash delta.Hash
		copy(hash[:], r[0].Bytes())
		content, err := s.Get(hash)
		if content == "" {
			return true, err
		}
		return true, each(content)
	})
}

// Release ends the uses in those blocks of a stream that are about to be dequeued up to an offset.
func (s Values) Release(stream Stream, upTo offsets.Offset) error {
	const ending = "FROM sysremotevalueuse WHERE user_name = ? AND channel = ? AND log_offset <= ?"
	if ends, err := s.exists("SELECT 1 "+ending, stream.args(change.Int(upTo))...); !ends {
		return err
	}
	// A block that goes on past the offset stays, and must stay readable.
	last, err := Log(s).CommitUpTo(stream, upTo)
	if err != nil {
		return err
	}
	args := stream.args(change.Int(last.Offset))
	err = s.exec("DELETE FROM sysremotevalue WHERE hash IN (SELECT hash "+ending+`) AND NOT EXISTS (SELECT 1 FROM sysremotevalueuse u
		WHERE u.hash = sysremotevalue.hash AND NOT (u.user_name = ? AND u.channel = ? AND u.log_offset <= ?))`, append(args, args...)...)
	if err != nil {
		return err
	}
	return s.exec("DELETE "+ending, args...)
}

// CopyBases keeps the bases of a peer's log for another name too.
func (s Values) CopyBases(peer, to string) error {
	return s.exec(`INSERT INTO sysremotevalueuse SELECT CAST(? AS TEXT), channel, purpose, hash, log_offset
		FROM sysremotevalueuse WHERE user_name = ? AND purpose = ?`, change.String(to), change.String(peer), change.Int(OurBase))
}

// Forget ends all uses of a peer's.
func (s Values) Forget(peer string) error {
	if err := s.exec("DELETE FROM sysremotevalueuse WHERE user_name = ?", change.String(peer)); err != nil {
		return err
	}
	return s.exec("DELETE FROM sysremotevalue WHERE NOT EXISTS (SELECT 1 FROM sysremotevalueuse u WHERE u.hash = sysremotevalue.hash)")
}
