package parquetrows

import (
	"slices"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

const int96Size = 12

// A leafColumn keeps what arrow-go is not told of a column.
type leafColumn struct {
	// shownType is the physical type that it is told.
	shownType thrift.Value
	// isINT96 marks a timestamp that is shown as bytes, since arrow-go refuses one outside 1677 to 2262.
	isINT96 bool
	// inVariant marks a child of a variant, which is shown as a struct.
	inVariant bool
}

// addNode puts a node and those beneath it in terms that arrow-go reads. The root's parentConverted is that of a map.
func (f *footer) addNode(original *parquet.Node, parentConverted int64, inVariant bool) {
	node := &parquet.Node{Struct: slices.Clone(original.Struct)}
	logical, _ := node.Logical()
	if len(original.Children) > 0 {
		node.Set(parquet.NodeChildren, thrift.I32(int64(len(original.Children))))
		simplifyGroup(node, parentConverted == parquet.ConvertedMap)
		if parentConverted == parquet.ConvertedList && node.Get(parquet.NodeConverted).Present() && node.Int(parquet.NodeRepetition) == parquet.Repeated {
			// A list or map as the item of a two-level list, which arrow-go reads only in three.
			f.schema = append(f.schema, middleLevel.Value())
			node.Set(parquet.NodeRepetition, thrift.I32(parquet.Required))
		}
	} else {
		isINT96 := node.Int(parquet.NodeType) == parquet.Int96
		if isINT96 {
			node.Set(parquet.NodeType, thrift.I32(parquet.Fixed))
			node.Set(parquet.NodeLength, thrift.I32(int96Size))
		}
		f.leaves = append(f.leaves, leafColumn{node.Get(parquet.NodeType), isINT96, inVariant})
		simplifyType(node)
	}
	if n := len(f.schema); n >= 2 && node.Int(parquet.NodeRepetition) == parquet.Optional {
		listIfMap(&f.schema[n-2], &f.schema[n-1])
	}
	f.schema = append(f.schema, node.Value())
	for _, child := range original.Children {
		f.addNode(child, node.IntOr(parquet.NodeConverted, -1), logical == parquet.LogicalVariant)
	}
}

// simplifyType makes strings of enums and JSON, which arrow-go would give as bytes.
// It drops the types from variant on: arrow-go refuses any type
// that it does not know, and what it makes of a shape depends on what else is linked in.
func simplifyType(node *parquet.Node) {
	logical, _ := node.Logical()
	switch converted := node.IntOr(parquet.NodeConverted, -1); {
	case logical == parquet.LogicalEnum, logical == parquet.LogicalJSON, converted == parquet.ConvertedEnum, converted == parquet.ConvertedJSON:
		node.MarkAsString()
	case logical < parquet.LogicalString || logical > parquet.LogicalFloat16:
		node.Delete(parquet.NodeLogical)
	}
}

// simplifyGroup leaves a group marked as a list, as a map or not at all. Older writers put
// MAP_KEY_VALUE on a map or on its pairs, and parquet-mr 1.10 added the logical type of nulls.
func simplifyGroup(node *parquet.Node, isRootOrPairs bool) {
	logical, _ := node.Logical()
	converted := node.IntOr(parquet.NodeConverted, -1)
	node.Delete(parquet.NodeLogical)
	switch {
	case isRootOrPairs:
		node.Delete(parquet.NodeConverted)
	case logical == parquet.LogicalList, converted == parquet.ConvertedList:
		node.Set(parquet.NodeConverted, thrift.I32(parquet.ConvertedList))
	case logical == parquet.LogicalMap, converted == parquet.ConvertedMap, converted == parquet.ConvertedMapKeyValue && node.IntOr(parquet.NodeRepetition, -1) != parquet.Repeated:
		node.Set(parquet.NodeConverted, thrift.I32(parquet.ConvertedMap))
	default:
		node.Delete(parquet.NodeConverted)
	}
}

var middleLevel = thrift.Struct{
	{ID: parquet.NodeRepetition, Value: thrift.I32(parquet.Repeated)},
	{ID: parquet.NodeName, Value: thrift.Binary([]byte("list"))},
	{ID: parquet.NodeChildren, Value: thrift.I32(1)},
}

// pairsName marks the items of a list that stands for a map.
const pairsName = "(key, value)"

// listIfMap is given the two nodes before an optional one. If the first is a map, the optional
// one is its key, as Presto and Hive wrote them, and arrow-go reads it only as a list of pairs.
func listIfMap(outer, inner *thrift.Value) {
	node, pairs := outer.Struct(), inner.Struct()
	if node.IntOr(parquet.NodeConverted, -1) != parquet.ConvertedMap {
		return
	}
	node.Set(parquet.NodeConverted, thrift.I32(parquet.ConvertedList))
	if pairs.IntOr(parquet.NodeChildren, -1) == 2 {
		pairs.Set(parquet.NodeName, thrift.Binary([]byte(pairsName)))
	}
	*outer, *inner = node.Value(), pairs.Value()
}
