package datafile

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/thrift"
)

// The members of parquet.thrift's LogicalType.
const (
	logicalString, logicalMap, logicalList, logicalEnum, logicalDecimal, logicalDate = 1, 2, 3, 4, 5, 6
	logicalTime, logicalTimestamp, logicalInteger, logicalNull, logicalJSON          = 7, 8, 10, 11, 12
	logicalUUID, logicalVariant, logicalGeometry, logicalGeography                   = 14, 16, 17, 18

	convertedString, convertedDecimal = 0, 5
	unitMillis, unitNanos             = 1, 3
)

// The physical types.
const (
	physicalBoolean = iota
	physicalInt32
	physicalInt64
	physicalInt96
	physicalFloat
	physicalDouble
	physicalBytes
	physicalFixed
)

var (
	physicalNames = map[int64]string{
		physicalBoolean: "boolean", physicalInt32: "int", physicalInt64: "long", physicalInt96: "INT96 timestamp",
		physicalFloat: "float", physicalDouble: "double", physicalBytes: "binary",
	}
	logicalNames = map[int16]string{
		logicalString: "string", logicalEnum: "string", logicalJSON: "string", logicalMap: "map", logicalList: "list",
		logicalDate: "date", logicalNull: "null", logicalUUID: "uuid", logicalVariant: "variant",
	}
	// Unsigned integers of 8 and 16 bits are stored as ints. Java takes wider ones for signed, or refuses them.
	convertedNames = map[int64]string{
		0: "string", 1: "map", 3: "list", 4: "string", 6: "date", 7: "time_ms", 8: "time", 9: "timestamptz_ms", 10: "timestamptz",
		11: "int", 12: "int", 13: "uint32", 14: "uint64", 15: "int", 16: "int", 17: "int", 18: "long", 19: "string",
	}
	edgeNames = map[int64]string{0: "spherical", 1: "vincenty", 2: "thomas", 3: "andoyer", 4: "karney"}
)

const (
	unknownType = "of a type that Iceberg lacks"
	defaultCRS  = "OGC:CRS84"
)

// typeName spells a node's type as Iceberg does. A type that Iceberg lacks gets a name that it does not parse.
func (n *node) typeName() string {
	physical := intOr(n.Struct, nodeType, -1)
	if logical := n.Get(nodeLogical).Struct(); len(logical) > 0 {
		return n.logicalName(logical[0].ID, logical[0].Value.Struct())
	}
	switch converted := intOr(n.Struct, nodeConverted, -1); {
	case converted == convertedDecimal:
		return fmt.Sprintf("decimal(%d, %d)", intOr(n.Struct, nodePrecision, 0), intOr(n.Struct, nodeScale, 0))
	case converted >= 0:
		return cmp.Or(convertedNames[converted], unknownType)
	case len(n.children) > 0:
		return "struct"
	case physical == physicalFixed:
		return fmt.Sprintf("fixed[%d]", intOr(n.Struct, nodeLength, 0))
	}
	return cmp.Or(physicalNames[physical], unknownType)
}

func (n *node) logicalName(kind int16, details thrift.Struct) string {
	switch kind {
	case logicalDecimal:
		return fmt.Sprintf("decimal(%d, %d)", intOr(details, 2, 0), intOr(details, 1, 0))
	case logicalTime, logicalTimestamp:
		name := "time"
		if kind == logicalTimestamp {
			if name = "timestamp"; details.Get(1).True() {
				name = "timestamptz"
			}
		}
		if unit := details.Get(2).Struct(); unit.Get(unitMillis).Present() {
			name += "_ms"
		} else if unit.Get(unitNanos).Present() {
			name += "_ns"
		}
		return name
	case logicalInteger:
		// The width is a byte, which thrift.Value has no accessor for, but it encodes as itself.
		if bits := (thrift.Struct{{ID: 1, Value: details.Get(1)}}).Append(nil); !details.Get(2).True() && len(bits) > 1 && bits[1] >= 32 {
			return fmt.Sprint("uint", bits[1])
		}
		return cmp.Or(physicalNames[intOr(n.Struct, nodeType, -1)], unknownType)
	case logicalGeometry:
		return fmt.Sprintf("geometry(%s)", cmp.Or(string(details.Get(1).Bytes()), defaultCRS))
	case logicalGeography:
		return fmt.Sprintf("geography(%s, %s)", cmp.Or(string(details.Get(1).Bytes()), defaultCRS), edgeNames[intOr(details, 2, 0)])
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
