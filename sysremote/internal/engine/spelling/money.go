package spelling

import (
	"regexp"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

var travellingMoney = regexp.MustCompile(`^-?\$[\d,]+\.\d\d$`)

// Amount returns the number that some money stands for. A value that is not as money travels is returned as it is.
func Amount(v change.Value, decimals int) change.Value {
	if v.Kind() != change.Text || !travellingMoney.MatchString(v.Bytes()) {
		return v
	}
	return change.String(amountOf(v.Bytes(), decimals))
}

func amountOf(text string, decimals int) string {
	sign, whole, fraction := splitDigits(text, decimals)
	return strings.TrimSuffix(sign+whole+"."+fraction, ".")
}

// exchangeMoney gives the amount for money as it travels, and the reverse. Any other text stays as it is.
func exchangeMoney(text string, decimals int) string {
	sign, whole, cents := splitDigits(text, 2)
	for at := len(whole) - 3; at > 0; at -= 3 {
		whole = whole[:at] + "," + whole[at:]
	}
	travelling := sign + "$" + whole + "." + cents
	switch amount := amountOf(text, decimals); text {
	case amount:
		return travelling
	case travelling:
		return amount
	}
	return text
}

var notDigit = regexp.MustCompile(`\D`)

// splitDigits divides the digits in a text so that the last few are decimals.
func splitDigits(text string, decimals int) (sign, whole, fraction string) {
	if strings.HasPrefix(text, "-") {
		sign = "-"
	}
	digits := strings.TrimLeft(notDigit.ReplaceAllString(text, ""), "0")
	digits = strings.Repeat("0", max(decimals+1-len(digits), 0)) + digits
	return sign, digits[:len(digits)-decimals], digits[len(digits)-decimals:]
}
