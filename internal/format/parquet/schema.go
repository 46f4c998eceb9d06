package parquet

import (
	"math"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/format/thrift"
)

// Limits on a schema.
const (
	maxSchemaNodes = 1 << 16
	maxSchemaDepth = 64
	maxPathBytes   = 32 << 20 // of all the columns' dotted names together
	maxFixedSize   = 16 << 20
)

// A Node is a SchemaElement: a group if it has children, and otherwise a leaf.
type Node struct {
	thrift.Struct
	Children []*Node
	Leaf     int // a leaf's position among the leaves
}

// Name returns the node's own name.
func (n *Node) Name() string { return string(n.Get(NodeName).Bytes()) }

// Logical returns which logical type the node has, or 0, and that type's parameters.
func (n *Node) Logical() (kind int16, parameters thrift.Struct) {
	if union := n.Get(NodeLogical).Struct(); len(union) > 0 {
		return union[0].ID, union[0].Value.Struct()
	}
	return 0, nil
}

// Annotation is Logical for a leaf, with an older writer's converted type put as the logical type that it stands for.
// Its kind is -1 for a converted type that has none.
func (n *Node) Annotation() (kind int16, parameters thrift.Struct) {
	if kind, parameters = n.Logical(); kind != 0 || !n.Get(NodeConverted).Present() {
		return kind, parameters
	}
	switch converted := n.Int(NodeConverted); {
	case converted == ConvertedUTF8, converted == ConvertedEnum, converted == ConvertedJSON:
		return LogicalString, nil
	case converted == ConvertedDecimal:
		return LogicalDecimal, thrift.Struct{{ID: DecimalScale, Value: n.Get(NodeScale)}, {ID: DecimalPrecision, Value: n.Get(NodePrecision)}}
	case converted == ConvertedDate:
		return LogicalDate, nil
	case converted >= ConvertedTimeMillis && converted <= ConvertedTimestampMicros: // two times, then two timestamps
		i := int16(converted - ConvertedTimeMillis)
		unit := thrift.Struct{{ID: UnitMillis + i%2, Value: thrift.Struct{}.Value()}}
		return LogicalTime + i/2, thrift.Struct{{ID: TimeIsUTC, Value: thrift.Bool(true)}, {ID: TimeUnit, Value: unit.Value()}}
	case converted >= ConvertedUint8 && converted <= ConvertedInt64: // four widths unsigned, then signed
		bits := thrift.I32(8 << ((converted - ConvertedUint8) % 4))
		return LogicalInteger, thrift.Struct{{ID: IntegerBits, Value: bits}, {ID: IntegerIsSigned, Value: thrift.Bool(converted >= ConvertedInt8)}}
	}
	return -1, nil
}

// MarkAsString replaces the node's annotations.
func (n *Node) MarkAsString() {
	n.Set(NodeConverted, thrift.I32(ConvertedUTF8))
	n.Set(NodeLogical, thrift.Struct{{ID: LogicalString, Value: thrift.Struct{}.Value()}}.Value())
}

// addSchema builds the tree from the list in which it is stored.
func (f *Footer) addSchema() error {
	type group struct {
		*Node
		pathBytes int
	}
	var open []group
	allPathBytes := 0
	for fields := range f.Get(FileSchema).Structs() {
		i, n := len(f.Nodes), &Node{Struct: slices.Clone(fields), Leaf: len(f.Leaves)}
		if i > 0 && len(open) == 0 || n.Struct == nil {
			return Corrupt("the schema is not a tree")
		}
		pathBytes := len(n.Name()) + 1
		if i > 0 {
			parent := open[len(open)-1]
			parent.Children, pathBytes = append(parent.Children, n), pathBytes+parent.pathBytes
		}
		allPathBytes += pathBytes
		switch children, length := n.Int(NodeChildren), n.Int(NodeLength); {
		case i == maxSchemaNodes || len(open) >= maxSchemaDepth || allPathBytes > maxPathBytes:
			return fault.New(fault.Unsupported, "the Parquet schema is over a limit: %d levels, %d parts or %d bytes of names", maxSchemaDepth, maxSchemaNodes, maxPathBytes)
		case children > 0:
			open = append(open, group{n, pathBytes})
		case children < 0 || i == 0 || n.IntOr(NodeType, -1) < 0:
			return Corrupt("the schema has a group without columns")
		case length < math.MinInt32 || length > maxFixedSize:
			return fault.New(fault.Unsupported, "a Parquet column claims values of %d bytes, and the limit is %d", length, maxFixedSize)
		default:
			f.Leaves = append(f.Leaves, n)
		}
		f.Nodes = append(f.Nodes, n)
		for len(open) > 0 && open[len(open)-1].isComplete() {
			open = open[:len(open)-1]
		}
	}
	if len(open) > 0 || len(f.Nodes) == 0 {
		return Corrupt("the schema is cut short")
	}
	return nil
}

func (n *Node) isComplete() bool { return int64(len(n.Children)) == n.Int(NodeChildren) }
