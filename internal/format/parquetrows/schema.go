package parquetrows

import (
	"math"

	"icefs/internal/format/thrift"
)

// Field ids and values from parquet.thrift.
const (
	nodeType, nodeLength, nodeRepetition, nodeName, nodeChildren, nodeConverted, nodeLogical = 1, 2, 3, 4, 5, 6, 10

	typeInt96, typeFixed, int96Size                            = 3, 7, 12
	repetitionRequired, repetitionOptional, repetitionRepeated = 0, 1, 2

	logicalString, logicalMap, logicalList, logicalEnum, logicalJSON, logicalFloat16, logicalVariant = 1, 2, 3, 4, 12, 15, 16

	convertedUTF8, convertedMap, convertedMapKeyValue, convertedList, convertedEnum, convertedJSON = 0, 1, 2, 3, 4, 19
)

// A leafColumn keeps what arrow-go is not told of a column.
type leafColumn struct {
	// shownType is the physical type that it is told.
	shownType thrift.Value
	// isINT96 marks a timestamp that is shown as bytes, since arrow-go refuses one outside 1677 to 2262.
	isINT96 bool
	// inVariant marks a child of a variant, which is shown as a struct.
	inVariant bool
}

// addSchema checks a tree that is stored as a list, parents first, and puts it in terms that arrow-go reads.
func (f *footer) addSchema(nodes thrift.Value) error {
	type group struct {
		childrenLeft, pathBytes int64
		isVariant               bool
		converted               int64
	}
	open := []group{{childrenLeft: 1, converted: -1}}
	var allPathBytes int64
	for i, item := range nodes.Items() {
		node := item.Struct()
		if len(open) == 0 || node == nil {
			return corrupt("the schema is not a tree")
		}
		parent := &open[len(open)-1]
		parent.childrenLeft--
		pathBytes := parent.pathBytes + int64(len(node.Get(nodeName).Bytes())) + 1
		if allPathBytes += pathBytes; i == maxSchemaNodes || len(open) > maxSchemaDepth || allPathBytes > maxPathBytes {
			return corrupt("the schema is over a limit: %d levels, %d parts or %d bytes of names", maxSchemaDepth, maxSchemaNodes, maxPathBytes)
		}
		length, _ := node.Get(nodeLength).Int()
		switch children, _ := node.Get(nodeChildren).Int(); {
		case children > 0:
			node.Set(nodeChildren, i32(children))
			isVariant := logicalOf(node) == logicalVariant
			simplifyGroup(&node, parent.converted == convertedMap || i == 0)
			converted := number(node, nodeConverted)
			if parent.converted == convertedList && converted >= 0 && number(node, nodeRepetition) == repetitionRepeated {
				// A list or map as the item of a two-level list, which arrow-go reads only in three.
				f.schema = append(f.schema, middleLevel.Value())
				node.Set(nodeRepetition, i32(repetitionRequired))
			}
			open = append(open, group{children, pathBytes, isVariant, converted})
		case children < 0 || i == 0 || number(node, nodeType) < 0:
			return corrupt("the schema has a group without columns")
		case length < math.MinInt32 || length > maxFixedSize:
			return corrupt("a column claims values of %d bytes, and the limit is %d", length, maxFixedSize)
		default:
			isINT96 := number(node, nodeType) == typeInt96
			if isINT96 {
				node.Set(nodeType, i32(typeFixed))
				node.Set(nodeLength, i32(int96Size))
			}
			f.leaves = append(f.leaves, leafColumn{node.Get(nodeType), isINT96, parent.isVariant})
			simplifyType(&node)
		}
		if n := len(f.schema); n >= 2 && number(node, nodeRepetition) == repetitionOptional {
			listIfMap(&f.schema[n-2], &f.schema[n-1])
		}
		f.schema = append(f.schema, node.Value())
		for len(open) > 0 && open[len(open)-1].childrenLeft == 0 {
			open = open[:len(open)-1]
		}
	}
	if len(open) > 0 {
		return corrupt("the schema is cut short")
	}
	return nil
}

// logicalOf returns which logical type a node has, or 0.
func logicalOf(node thrift.Struct) int16 {
	if union := node.Get(nodeLogical).Struct(); len(union) > 0 {
		return union[0].ID
	}
	return 0
}

// simplifyType makes strings of enums and JSON, which arrow-go would give as bytes.
// It drops the types from variant on: arrow-go refuses any type
// that it does not know, and what it makes of a shape depends on what else is linked in.
func simplifyType(node *thrift.Struct) {
	switch logical, converted := logicalOf(*node), number(*node, nodeConverted); {
	case logical == logicalEnum, logical == logicalJSON, converted == convertedEnum, converted == convertedJSON:
		node.Set(nodeConverted, i32(convertedUTF8))
		node.Set(nodeLogical, thrift.Struct{{ID: logicalString, Value: thrift.Struct{}.Value()}}.Value())
	case logical < logicalString || logical > logicalFloat16:
		node.Delete(nodeLogical)
	}
}

// simplifyGroup leaves a group marked as a list, as a map or not at all. Older writers put
// MAP_KEY_VALUE on a map or on its pairs, and parquet-mr 1.10 added the logical type of nulls.
func simplifyGroup(node *thrift.Struct, isRootOrPairs bool) {
	logical, converted := logicalOf(*node), number(*node, nodeConverted)
	node.Delete(nodeLogical)
	switch {
	case isRootOrPairs:
		node.Delete(nodeConverted)
	case logical == logicalList, converted == convertedList:
		node.Set(nodeConverted, i32(convertedList))
	case logical == logicalMap, converted == convertedMap, converted == convertedMapKeyValue && number(*node, nodeRepetition) != repetitionRepeated:
		node.Set(nodeConverted, i32(convertedMap))
	default:
		node.Delete(nodeConverted)
	}
}

var middleLevel = thrift.Struct{
	{ID: nodeRepetition, Value: i32(repetitionRepeated)},
	{ID: nodeName, Value: thrift.Binary([]byte("list"))},
	{ID: nodeChildren, Value: i32(1)},
}

// pairsName marks the items of a list that stands for a map.
const pairsName = "(key, value)"

// listIfMap is given the two nodes before an optional one. If the first is a map, the optional
// one is its key, as Presto and Hive wrote them, and arrow-go reads it only as a list of pairs.
func listIfMap(outer, inner *thrift.Value) {
	node, pairs := outer.Struct(), inner.Struct()
	if number(node, nodeConverted) != convertedMap {
		return
	}
	node.Set(nodeConverted, i32(convertedList))
	if number(pairs, nodeChildren) == 2 {
		pairs.Set(nodeName, thrift.Binary([]byte(pairsName)))
	}
	*outer, *inner = node.Value(), pairs.Value()
}
