package conn

import (
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"

	"example.org/dbremote/sysremote/internal/change"
)

// The SQL functions that a statement for ExecRange may call.
const (
	// InBatch(rowid) is true for the batch's rowids.
	InBatch = "sysremotelisted"
	// BatchValue(rowid, i) is the ith value for that rowid.
	BatchValue = "sysremotegiven"
)

// A rangeBatch lets one statement write many rows in a single scan, where a
// statement for each row would search the table from its root each time.
type rangeBatch struct {
	rowids   []int64
	values   []change.Value
	width    int
	buffer   *bindBuffer
	encoding Encoding
	// matched and fetched are the positions in rowids of the two functions. SQLite may pick all rows before it writes one.
	matched, fetched int
	stopAtGap        bool
}

// ExecRange runs a statement that visits rowids from ?1 to ?2 in order, and calls InBatch and BatchValue. The rowids ascend,
// and each has an equal share of values. If there are values, the batch ends at the first rowid that the table lacks.
func (c *Conn) ExecRange(sql string, rowids []int64, values []change.Value) (int64, error) {
	if err := c.defineBatchFunctions(); err != nil {
		return 0, err
	}
	s, err := c.Start(sql, []change.Value{change.Int(rowids[0]), change.Int(rowids[len(rowids)-1])})
	if err != nil {
		return 0, err
	}
	defer s.Release()
	if err := s.buffer.reserve(c, values); err != nil {
		return 0, err
	}
	*c.batch = rangeBatch{rowids: rowids, values: values, width: len(values) / len(rowids),
		buffer: &s.buffer, encoding: c.Encoding(), stopAtGap: len(values) > 0}
	defer func() { *c.batch = rangeBatch{} }()
	return s.finish()
}

func (c *Conn) defineBatchFunctions() error {
	if c.batch != nil {
		return nil
	} else if c.db == 0 {
		return c.misuse("it is closed")
	}
	c.batch = new(rangeBatch)
	if err := c.define(InBatch, 1, inBatch); err != nil {
		return err
	}
	return c.define(BatchValue, 2, batchValue)
}

// define registers a SQL function. It must not be a closure, which has no fixed address.
func (c *Conn) define(name string, arguments int32, function func(*libc.TLS, uintptr, int32, uintptr)) error {
	text, err := libc.CString(name)
	if err != nil {
		return c.noMemory()
	}
	defer libc.Xfree(c.tls, text)
	return c.failure(lib.Xsqlite3_create_function_v2(c.tls, c.db, text, arguments, lib.SQLITE_UTF8|lib.SQLITE_DIRECTONLY,
		uintptr(unsafe.Pointer(c.batch)), addressOf(function), 0, 0, 0))
}

func argument(tls *libc.TLS, list uintptr, i uintptr) int64 {
	return lib.Xsqlite3_value_int64(tls, *at[uintptr](list + i*unsafe.Sizeof(list)))
}

func inBatch(tls *libc.TLS, call uintptr, _ int32, arguments uintptr) {
	w, rowid := at[rangeBatch](lib.Xsqlite3_user_data(tls, call)), argument(tls, arguments, 0)
	for !w.stopAtGap && w.matched < len(w.rowids) && w.rowids[w.matched] < rowid {
		w.matched++
	}
	var found int32
	if w.matched < len(w.rowids) && w.rowids[w.matched] == rowid {
		w.matched++
		found = 1
	}
	lib.Xsqlite3_result_int(tls, call, found)
}

func batchValue(tls *libc.TLS, call uintptr, _ int32, arguments uintptr) {
	w, rowid := at[rangeBatch](lib.Xsqlite3_user_data(tls, call)), argument(tls, arguments, 0)
	for w.fetched < len(w.rowids) && w.rowids[w.fetched] != rowid {
		w.fetched++
	}
	if w.fetched == len(w.rowids) {
		lib.Xsqlite3_result_error_code(tls, call, lib.SQLITE_INTERNAL)
		return
	}
	switch v := &w.values[w.fetched*w.width+int(argument(tls, arguments, 1))]; v.Kind() {
	case change.Integer:
		lib.Xsqlite3_result_int64(tls, call, v.Int())
	case change.Real:
		lib.Xsqlite3_result_double(tls, call, v.Float())
	case change.Text:
		address, n := w.buffer.putText(v.Bytes(), w.encoding)
		lib.Xsqlite3_result_text64(tls, call, address, n, lib.SQLITE_STATIC, uint8(w.encoding))
	case change.Blob:
		address, n := w.buffer.put(v.Bytes())
		lib.Xsqlite3_result_blob64(tls, call, address, n, lib.SQLITE_STATIC)
	default:
		lib.Xsqlite3_result_null(tls, call)
	}
}
