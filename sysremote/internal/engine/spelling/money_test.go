package spelling

import "testing"

func TestMoneyIsExchangedWithItsAmount(t *testing.T) {
	for _, c := range []struct {
		decimals           int
		travelling, stored string
	}{
		{0, "$15.00", "1500"}, {0, "-$0.05", "-5"}, {0, "$0.00", "0"}, {0, "$1,234,567.89", "123456789"}, {3, "$123.45", "12.345"},
		{3, "-$0.01", "-0.001"}, {0, "1,000", "1,000"}, {0, "1.5", "1.5"}, {3, "12", "12"}, {0, "", ""}, {0, "007", "007"},
	} {
		if there, back := exchangeMoney(c.travelling, c.decimals), exchangeMoney(c.stored, c.decimals); there != c.stored || back != c.travelling {
			t.Errorf("%v: got %q and %q", c, there, back)
		}
	}
}
