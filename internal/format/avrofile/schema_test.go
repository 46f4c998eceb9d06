package avrofile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
)

func TestSchemaKeepsIcebergsProperties(t *testing.T) {
	schema, err := ParseSchema([]byte(`{"type":"record","name":"r","fields":[
		{"name":"a_x20b","iceberg-field-name":"a b","field-id":7,"type":["null",{"type":"long","logicalType":"timestamp-micros","adjust-to-utc":true}]},
		{"name":"price","type":{"type":"fixed","name":"money","namespace":"shop","size":4,"logicalType":"decimal","precision":9,"scale":2}},
		{"name":"tax","field-id":0,"type":"shop.money"},
		{"name":"plain","type":"long"}]}`))
	require.NoError(t, err)
	first, price, tax, plain := schema.Fields[0], schema.Fields[1], schema.Fields[2], schema.Fields[3]
	require.Equal(t, []int{7, -1, 0}, []int{first.ID, price.ID, tax.ID})
	require.Equal(t, "a b", first.IcebergName)
	require.Equal(t, "timestamp-micros", first.Type.NonNull().Logical)
	require.True(t, *first.Type.NonNull().AdjustToUTC)
	require.Equal(t, []any{Fixed, 4, "decimal", 2}, []any{price.Type.Kind, price.Type.Size, price.Type.Logical, price.Type.Scale})
	require.Same(t, price.Type, tax.Type)
	require.Empty(t, plain.Type.Logical)
	require.Nil(t, plain.Type.AdjustToUTC)
}

// chain defines records side by side, each with width fields of the one before.
func chain(length, width int) string {
	definitions := []string{`{"type":"fixed","name":"t0","size":1}`}
	for i := range length {
		fields := strings.Repeat(fmt.Sprintf(`,{"name":"f","type":"t%d"}`, i), width)[1:]
		definitions = append(definitions, fmt.Sprintf(`{"type":"record","name":"t%d","fields":[%s]}`, i+1, fields))
	}
	return "[" + strings.Join(definitions, ",") + "]"
}

func TestBadSchemas(t *testing.T) {
	for name, test := range map[string]struct{ schema, cause string }{
		"not JSON":       {`{`, "not JSON"},
		"unknown":        {`"other"`, "unknown"},
		"no items":       {`{"type":"array"}`, "missing"},
		"no fields":      {`{"type":"record","name":"r"}`, "no fields"},
		"odd field":      {`{"type":"record","name":"r","fields":[3]}`, "missing"},
		"negative size":  {`{"type":"fixed","name":"f","size":-1}`, "size"},
		"recursive":      {`{"type":"record","name":"r","fields":[{"name":"next","type":["null","r"]}]}`, "recursive"},
		"deep":           {strings.Repeat(`{"type":"array","items":`, 1000) + `"long"` + strings.Repeat("}", 1000), "nests over"},
		"deep wrappers":  {strings.Repeat(`{"type":`, 1000) + `"long"` + strings.Repeat("}", 1000), "nests over"},
		"deep JSON":      {strings.Repeat("[", 1<<20), "nests over"},
		"deep by naming": {chain(300, 1), "nests over"},
		"exponential":    {chain(80, 2), "parts"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := ParseSchema([]byte(test.schema))
			require.ErrorContains(t, err, test.cause)
			if strings.Contains(err.Error(), "limit") {
				require.Equal(t, fault.Unsupported, fault.Of(err))
			} else {
				require.Equal(t, fault.Corrupt, fault.Of(err))
			}
		})
	}
	_, err := ParseSchema([]byte(chain(10, 2)))
	require.NoError(t, err)
}

func TestDecoderRefusesTheWrongTypeAndStaysFailed(t *testing.T) {
	for _, read := range []func(*Decoder){
		func(d *Decoder) { d.OptionalLong(&Type{Kind: String}) },
		func(d *Decoder) { d.OptionalBytes(&Type{Kind: Long}) },
	} {
		d := NewDecoder(longs(1, 2, 3))
		read(d)
		require.Zero(t, d.Long())
		require.ErrorContains(t, d.Err(), "a field that must be")
	}
}
