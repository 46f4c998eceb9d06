package parquetrows

import (
	"slices"

	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
)

// A Schema says how rows of a type are written: as Iceberg's specification maps its types to Parquet's.
type Schema struct {
	stored *schema.Schema
	leaves []*leafPlan
}

// A leafPlan is the way from a row to one leaf's values.
type leafPlan struct {
	path                   []step
	definition, repetition byte // the highest levels
	kind                   column.Kind
	id                     int
	size                   int  // of each value, or 0 if that varies
	isFixedBytes           bool // if the values have a size, and are not numbers to Parquet
	isMetadata             bool // of a variant's two leaves
}

// A step goes down to one child of a vector.
type step struct {
	child    int
	required bool
	// itemRepetition is the repetition level of the child's items, if it is a list or a map.
	itemRepetition byte
}

// NewSchema takes the struct that each row is.
func NewSchema(t *column.Type) (s *Schema, err error) {
	s = new(Schema)
	return s, guard(func() error {
		root := schema.MustGroup(schema.NewGroupNode("table", arrowpq.Repetitions.Required, s.children(t, leafPlan{}), -1))
		// This also fills in the paths that arrow-go's nodes remember, so that writers can share them.
		s.stored = schema.NewSchema(root)
		return nil
	})
}

func (s *Schema) children(t *column.Type, above leafPlan) (nodes schema.FieldList) {
	for i, child := range t.Children {
		if child.Kind == column.Null && child.Declared != "" && t.Kind == column.Struct { // no file holds a table's field of type unknown
			continue
		}
		plan, repetition := above, arrowpq.Repetitions.Required
		plan.path = append(slices.Clip(plan.path), step{child: i, required: child.Required})
		if !child.Required {
			plan.definition, repetition = plan.definition+1, arrowpq.Repetitions.Optional
		}
		nodes = append(nodes, s.node(child, repetition, plan))
	}
	return nodes
}

func (s *Schema) node(t *column.Type, repetition arrowpq.Repetition, plan leafPlan) schema.Node {
	group := func(logical schema.LogicalType, children ...schema.Node) schema.Node {
		return schema.MustGroup(schema.NewGroupNodeLogical(t.Name, repetition, children, logical, int32(t.ID)))
	}
	items := func(name string) schema.Node {
		plan.definition, plan.repetition = plan.definition+1, plan.repetition+1
		plan.path[len(plan.path)-1].itemRepetition = plan.repetition
		return schema.MustGroup(schema.NewGroupNode(name, arrowpq.Repetitions.Repeated, s.children(t, plan), -1))
	}
	plan.kind = t.Kind
	plan.id = t.ID
	switch t.Kind {
	case column.Struct:
		return schema.MustGroup(schema.NewGroupNode(t.Name, repetition, s.children(t, plan), int32(t.ID)))
	case column.List:
		return group(schema.NewListLogicalType(), items("list"))
	case column.Map:
		return group(schema.MapLogicalType{}, items("key_value"))
	case column.Variant:
		metadata := plan
		metadata.isMetadata = true
		s.leaves = append(s.leaves, &metadata, &plan)
		required := arrowpq.Repetitions.Required
		return group(schema.VariantLogicalType{}, schema.NewByteArrayNode("metadata", required, -1), schema.NewByteArrayNode("value", required, -1))
	}
	physical, logical, size := storedAs(t)
	plan.size = size
	plan.isFixedBytes = physical == arrowpq.Types.FixedLenByteArray
	s.leaves = append(s.leaves, &plan)
	if physical != arrowpq.Types.FixedLenByteArray {
		size = -1
	}
	return schema.MustPrimitive(schema.NewPrimitiveNodeLogical(t.Name, repetition, logical, physical, size, int32(t.ID)))
}

var timeUnits = map[spell.Unit]schema.TimeUnitType{spell.Millis: schema.TimeUnitMillis, spell.Micros: schema.TimeUnitMicros, spell.Nanos: schema.TimeUnitNanos}

func storedAs(t *column.Type) (_ arrowpq.Type, _ schema.LogicalType, size int) {
	types, none := arrowpq.Types, schema.NoLogicalType{}
	switch t.Kind {
	case column.Null:
		return types.Int32, schema.NullLogicalType{}, 4
	case column.Boolean:
		return types.Boolean, none, 1
	case column.Int:
		return types.Int32, none, 4
	case column.Long:
		return types.Int64, none, 8
	case column.Date:
		return types.Int32, schema.DateLogicalType{}, 4
	case column.Time:
		return types.Int64, schema.NewTimeLogicalType(false, timeUnits[t.Unit]), 8
	case column.Timestamp:
		return types.Int64, schema.NewTimestampLogicalType(t.Zoned, timeUnits[t.Unit]), 8
	case column.Float:
		return types.Float, none, 4
	case column.Double:
		return types.Double, none, 8
	case column.Decimal:
		logical := schema.NewDecimalLogicalType(int32(t.Precision), int32(t.Scale))
		if t.Precision <= 9 {
			return types.Int32, logical, 4
		} else if t.Precision <= 18 {
			return types.Int64, logical, 8
		}
		return types.FixedLenByteArray, logical, t.DecimalSize()
	case column.String:
		return types.ByteArray, schema.StringLogicalType{}, 0
	case column.UUID:
		return types.FixedLenByteArray, schema.UUIDLogicalType{}, 16
	}
	if shape, isShape := t.Shape(); isShape {
		if shape.CRS == column.DefaultCRS {
			shape.CRS = ""
		}
		if shape.Edges == "" {
			return types.ByteArray, schema.GeometryLogicalType{Crs: shape.CRS}, 0
		}
		return types.ByteArray, schema.GeographyLogicalType{Crs: shape.CRS, Algorithm: schema.GeographyEdgeInterpolationAlgorithm(shape.Edges)}, 0
	}
	if t.Size > 0 {
		return types.FixedLenByteArray, none, t.Size
	}
	return types.ByteArray, none, 0
}
