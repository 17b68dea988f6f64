package apply

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// decimal matches a numeric column's value, which travels as text if a real would lose digits of it.
var decimal = regexp.MustCompile(`^-?\d+(?:\.(\d+))?$`)

// addDifference returns base + to - from, and false if to is NULL or a value is no number. Otherwise NULL counts as 0.
func addDifference(column catalog.Column, base, from, to change.Value) (change.Value, bool) {
	var terms [3]big.Rat
	integers, scale := true, -1
	for i, v := range []change.Value{base, to, from} {
		switch {
		case v.Kind() == change.Integer:
			terms[i].SetInt64(v.Int())
		case v.Kind() == change.Real && !math.IsInf(v.Float(), 0) && !math.IsNaN(v.Float()):
			// A real counts as its shortest decimal, so that 0.1 and 0.2 of money make 0.3.
			terms[i].SetString(strconv.FormatFloat(v.Float(), 'g', -1, 64))
			integers = false
		case v.Kind() == change.Text && strings.HasPrefix(column.Type, "numeric") && decimal.MatchString(v.Bytes()):
			terms[i].SetString(v.Bytes())
			scale = max(scale, len(decimal.FindStringSubmatch(v.Bytes())[1]))
		case v.Kind() != change.Null || to.Kind() == change.Null:
			return change.Value{}, false
		}
	}
	exact := new(big.Rat).Add(&terms[0], &terms[1])
	exact.Sub(exact, &terms[2])
	if scale >= 0 {
		needed, _ := exact.FloatPrec()
		return change.String(exact.FloatString(max(scale, needed))), true
	}
	if integers && exact.Num().IsInt64() {
		return change.Int(exact.Num().Int64()), true
	}
	total, _ := exact.Float64()
	return change.Float(total), true
}
