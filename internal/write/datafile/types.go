package datafile

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

var (
	physicalNames = map[int64]string{
		parquet.Boolean: "boolean", parquet.Int32: "int", parquet.Int64: "long", parquet.Int96: "INT96 timestamp",
		parquet.Float: "float", parquet.Double: "double", parquet.Bytes: "binary",
	}
	logicalNames = map[int16]string{
		parquet.LogicalString: "string", parquet.LogicalEnum: "string", parquet.LogicalJSON: "string", parquet.LogicalMap: "map", parquet.LogicalList: "list",
		parquet.LogicalDate: "date", parquet.LogicalNull: "null", parquet.LogicalUUID: "uuid", parquet.LogicalVariant: "variant",
	}
	// Unsigned integers of 8 and 16 bits are stored as ints. Java takes wider ones for signed, or refuses them.
	convertedNames = map[int64]string{
		0: "string", 1: "map", 3: "list", 4: "string", 6: "date", 7: "time_ms", 8: "time", 9: "timestamptz_ms", 10: "timestamptz",
		11: "int", 12: "int", 13: "uint32", 14: "uint64", 15: "int", 16: "int", 17: "int", 18: "long", 19: "string",
	}
)

const unknownType = "of a type that Iceberg lacks"

// typeName spells a node's type as Iceberg does. A type that Iceberg lacks gets a name that it does not parse.
func typeName(n *parquet.Node) string {
	physical := n.IntOr(parquet.NodeType, -1)
	if kind, details := n.Logical(); kind != 0 {
		return logicalName(n, kind, details)
	}
	switch converted := n.IntOr(parquet.NodeConverted, -1); {
	case converted == parquet.ConvertedDecimal:
		return fmt.Sprintf("decimal(%d, %d)", n.Int(parquet.NodePrecision), n.Int(parquet.NodeScale))
	case converted >= 0:
		return cmp.Or(convertedNames[converted], unknownType)
	case len(n.Children) > 0:
		return "struct"
	case physical == parquet.Fixed:
		return fmt.Sprintf("fixed[%d]", n.Int(parquet.NodeLength))
	}
	return cmp.Or(physicalNames[physical], unknownType)
}

func logicalName(n *parquet.Node, kind int16, details thrift.Struct) string {
	switch kind {
	case parquet.LogicalDecimal:
		return fmt.Sprintf("decimal(%d, %d)", details.Int(2), details.Int(1))
	case parquet.LogicalTime, parquet.LogicalTimestamp:
		name := "time"
		if kind == parquet.LogicalTimestamp {
			name = "timestamp"
			if details.Get(1).True() {
				name = "timestamptz"
			}
		}
		if unit := details.Get(2).Struct(); unit.Get(parquet.UnitMillis).Present() {
			name += "_ms"
		} else if unit.Get(parquet.UnitNanos).Present() {
			name += "_ns"
		}
		return name
	case parquet.LogicalInteger:
		if bits := details.Int(1); bits >= 32 && !details.Get(2).True() {
			return fmt.Sprint("uint", bits)
		}
		return cmp.Or(physicalNames[n.IntOr(parquet.NodeType, -1)], unknownType)
	case parquet.LogicalGeometry:
		return fmt.Sprintf("geometry(%s)", cmp.Or(string(details.Get(1).Bytes()), column.DefaultCRS))
	case parquet.LogicalGeography:
		return fmt.Sprintf("geography(%s, %s)", cmp.Or(string(details.Get(1).Bytes()), column.DefaultCRS), parquet.EdgeNames[details.Int(2)])
	}
	return cmp.Or(logicalNames[kind], unknownType)
}

// kindName is a table's type in the words of typeName.
func kindName(t iceberg.Type) string {
	if _, nested := t.(iceberg.NestedType); nested {
		return t.Type()
	}
	return t.String()
}

// readsAs reports whether engines read a stored type as the wanted one. Other
// units of time do not qualify: Java compares their statistics without converting them.
func readsAs(stored string, wanted iceberg.Type) bool {
	name := kindName(wanted)
	if stored == name || stored == "int" && name == "long" || stored == "float" && name == "double" {
		return true
	}
	var field iceberg.NestedField
	text, err := json.Marshal(map[string]any{"id": 1, "name": "x", "required": false, "type": stored})
	if err != nil || json.Unmarshal(text, &field) != nil || field.Type == nil {
		return false
	}
	narrow, isDecimal := field.Type.(iceberg.DecimalType)
	if wide, wantsDecimal := wanted.(iceberg.DecimalType); isDecimal && wantsDecimal {
		return narrow.Scale() == wide.Scale() && narrow.Precision() <= wide.Precision()
	}
	return field.Type.Equals(wanted)
}
