package postgres

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"example.org/dbremote/sysremote/internal/change"
)

// argumentOf mends text that PostgreSQL cannot hold. The agent's own text is for people to read, and may quote any value.
func argumentOf(v change.Value) []byte {
	switch v.Kind() {
	case change.Integer:
		return strconv.AppendInt(nil, v.Int(), 10)
	case change.Real:
		return strconv.AppendFloat(nil, v.Float(), 'g', -1, 64)
	case change.Text:
		return append([]byte{}, strings.ToValidUTF8(strings.ReplaceAll(v.Bytes(), "\x00", "\uFFFD"), "\uFFFD")...)
	case change.Blob:
		return append([]byte{}, v.Bytes()...)
	default:
		return nil
	}
}

// resultOf reads a value that belongs to no column of the application's.
func resultOf(field pgconn.FieldDescription, data []byte) change.Value {
	if data == nil {
		return change.NullValue()
	} else if field.Format == pgtype.BinaryFormatCode {
		return binaryResultOf(field.DataTypeOID, data)
	}
	switch field.DataTypeOID {
	case pgtype.BoolOID:
		return change.Bool(string(data) == sqlTrue)
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID:
		if n, err := strconv.ParseInt(string(data), 10, 64); err == nil {
			return change.Int(n)
		}
	case pgtype.Float4OID, pgtype.Float8OID:
		if f, err := strconv.ParseFloat(string(data), 64); err == nil {
			return change.Float(f)
		}
	}
	return change.String(string(data))
}

func binaryResultOf(oid uint32, data []byte) change.Value {
	switch oid {
	case pgtype.ByteaOID:
		return change.Bytes(data)
	case pgtype.BoolOID:
		return change.Bool(data[0] != 0)
	case pgtype.Int4OID:
		return change.Int(int64(int32(binary.BigEndian.Uint32(data))))
	case pgtype.Int8OID:
		return change.Int(int64(binary.BigEndian.Uint64(data)))
	case pgtype.Float8OID:
		return change.Float(math.Float64frombits(binary.BigEndian.Uint64(data)))
	case pgtype.NumericOID: // That is the type of a sum.
		text, _ := pgtype.NumericCodec{}.DecodeDatabaseSQLValue(pgtype.NewMap(), oid, pgtype.BinaryFormatCode, data)
		return resultOf(pgconn.FieldDescription{DataTypeOID: oid}, fmt.Append(nil, text))
	}
	return change.String(string(data))
}
