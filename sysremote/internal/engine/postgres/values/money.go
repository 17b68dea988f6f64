package values

import (
	"fmt"
	"regexp"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

// UsualMoneyDecimals is the C locale's. The server stores only the digits of money, and lc_monetary says how many are decimals.
const UsualMoneyDecimals = 2

const moneyForm = "money /* %d decimals */"

// InLocale returns the name by which [For] knows a type in a database whose money has so many decimals. It is still SQL.
func InLocale(declaredType string, moneyDecimals int) string {
	if declaredType != "money" || moneyDecimals == UsualMoneyDecimals {
		return declaredType
	}
	return fmt.Sprintf(moneyForm, moneyDecimals)
}

func moneyOf(declaredType string) (m money, ok bool) {
	if !strings.HasPrefix(declaredType, "money ") {
		return m, false
	}
	_, err := fmt.Sscanf(declaredType, moneyForm, &m.decimals)
	return m, err == nil
}

// A money with other than two decimals travels in the C locale's text, as all releases expect: 1500 yen as $15.00.
// A number without that sign is an amount, as an application on another engine writes it.
type money struct{ decimals int }

func (money) read(raw []byte) change.Value { return change.String(string(raw)) }

func (m money) write(dst []byte, v change.Value) ([]byte, error) {
	if v.Kind() == change.Text {
		if strings.Contains(v.Bytes(), "$") {
			return text{wholeCents}.write(dst, v)
		}
		if err := checkGrouping(v.Bytes()); err != nil {
			return nil, err
		}
		v = change.String(strings.ReplaceAll(v.Bytes(), ",", ""))
	}
	d, err := decimalAt(v, m.decimals)
	switch {
	case err != nil:
		return nil, err
	case d.digits == "":
	case -d.exponent > m.decimals:
		return nil, fmt.Errorf("it would be rounded to %d decimals", m.decimals)
	case len(d.digits)+d.exponent > integerDigits+1:
		return nil, errRange
	default:
		d.exponent += m.decimals - UsualMoneyDecimals
	}
	return d.append(dst), nil
}

var strayComma = regexp.MustCompile(`,(\d{0,2}(\D|$)|\d{4})|\..*,`)

// checkGrouping refuses a comma that may be meant as a decimal point. The server would pass over it.
func checkGrouping(s string) error {
	if strayComma.MatchString(s) {
		return errNotNumber
	}
	return nil
}
