package filter

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Where a text is cut into writes hides nothing, and neither does what lies on the lines around a value.
func FuzzTextSearch(f *testing.F) {
	f.Add(`7,"say ""hi""",S\u00e3o,ÉCOLE,0042,189;"1.234,50";-3.10`, uint8(9))
	f.Add("2 March 2026 1:30 pm;04/05/2025;1767225600;20260301;2026-03-01T04:05:06,7+01:00 -inf", uint8(1))
	var filters []*Filter
	for _, condition := range []string{"note=são", "id=42", "id between 180 and 190", "price=-3.1", "score>1e3", "day=2026-03-01"} {
		filter, err := ForHistory(Request{Where: []string{condition}, IgnoreCase: true}, people)
		require.NoError(f, err)
		filters = append(filters, filter)
	}
	f.Fuzz(func(t *testing.T, text string, cut uint8) {
		rulesOut := func(filter *Filter, writes ...string) bool {
			search := filter.NewFileSearch()
			for _, part := range writes {
				_, _ = search.Write([]byte(part))
			}
			return search.RulesOut()
		}
		at := min(int(cut), len(text))
		for i, filter := range filters {
			if !rulesOut(filter, text) {
				require.False(t, rulesOut(filter, text[:at], text[at:]), i)
			}
			require.False(t, rulesOut(filter, text, "\nSão\n42\n185\n-3.10\n2000\n1 Mar 2026\n", text), i)
		}
	})
}
