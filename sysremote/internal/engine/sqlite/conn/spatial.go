package conn

import (
	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"

	"example.org/dbremote/sysremote/internal/engine/sqlite/geometry"
)

// spatialFunctions are those that the triggers of a GeoPackage's spatial index call. The first four are in the order of [geometry.Bounds].
var spatialFunctions = []string{"ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY", "ST_IsEmpty"}

// DefineSpatialFunctions gives the connection what a GeoPackage's spatial index needs. It may be called again.
func DefineSpatialFunctions(c *Conn) error {
	if c.spatial {
		return nil
	}
	for i, name := range spatialFunctions {
		text, err := libc.CString(name)
		if err != nil {
			return c.noMemory()
		}
		code := lib.Xsqlite3_create_function_v2(c.tls, c.db, text, 1, lib.SQLITE_UTF8|lib.SQLITE_DETERMINISTIC|lib.SQLITE_INNOCUOUS,
			uintptr(i), addressOf(spatialFunction), 0, 0, 0)
		if libc.Xfree(c.tls, text); code != lib.SQLITE_OK {
			return c.failure(code)
		}
	}
	c.spatial = true
	return nil
}

// spatialFunction returns NULL for what is no geometry, as GDAL's functions do.
func spatialFunction(tls *libc.TLS, call uintptr, _ int32, arguments uintptr) {
	value := *at[uintptr](arguments)
	address := lib.Xsqlite3_value_blob(tls, value)
	bounds, empty, ok := geometry.BoundsOf(bytesAt(address, int(lib.Xsqlite3_value_bytes(tls, value))))
	which := int(lib.Xsqlite3_user_data(tls, call))
	switch asksEmpty := which == len(bounds); {
	case !ok, empty && !asksEmpty:
		lib.Xsqlite3_result_null(tls, call)
	case empty:
		lib.Xsqlite3_result_int(tls, call, 1)
	case asksEmpty:
		lib.Xsqlite3_result_int(tls, call, 0)
	default:
		lib.Xsqlite3_result_double(tls, call, bounds[which])
	}
}
