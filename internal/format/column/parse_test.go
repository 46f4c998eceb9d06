package column

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Whatever a schema declares, a default or a typed value that parses can be shown as JSON.
func FuzzSchemaAndValue(f *testing.F) {
	for declared, text := range map[string]string{
		`"decimal(9, 2)","write-default":"1.50"`: "-19.99", `"timestamptz_ns"`: "2026-03-01 14:00", `"fixed[2]","write-default":"c3a9"`: "c3a9",
		`"uuid"`: "4eedd054-e174-b5b4-1e1b-593c16525781", `"time"`: "04:30:49.675", `"float"`: "NaN", `"date"`: "1969-12-31",
		`{"type":"map","key-id":2,"key":"int","value-id":3,"value":"string"},"write-default":{"keys":[1],"values":["a"]}`: "",
	} {
		f.Add([]byte(`{"type":"struct","fields":[{"id":1,"name":"v","type":`+declared+`}]}`), text)
	}
	f.Fuzz(func(t *testing.T, schema []byte, text string) {
		row, _, err := ParseSchema(schema)
		if err != nil {
			return
		}
		for _, field := range row.Children {
			check := func(v Value, err error) {
				if err == nil {
					shown, err := v.AppendJSON(nil, field)
					require.True(t, err != nil || json.Valid(shown), "%s as %s", shown, field)
				}
			}
			check(ParseDefault(field, field.WriteDefault, func(t *Type) string { return t.WriteDefault }))
			check(ParseValue(field, text, time.UTC))
		}
	})
}
