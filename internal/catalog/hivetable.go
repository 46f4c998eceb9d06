package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	metastore "github.com/beltran/gohive/hive_metastore"

	"icefs/internal/format/column"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
)

// maxParameter is the longest value that Java stores in a metastore by default.
const maxParameter = 32672

// hiveParameters are a table's in a metastore.
type hiveParameters map[string]string

// set removes a parameter whose value is empty, or too long.
func (p hiveParameters) set(name, value string) {
	delete(p, name)
	if value != "" && len(value) <= maxParameter {
		p[name] = value
	}
}

// describe changes what Java's HMSTablePropertyHelper would. Base is empty for a new table.
func (c Change) describe(table *metastore.Table, hash string) {
	p := hiveParameters(table.Parameters)
	p.copyProperties(c.Base.Properties, c.Next.Properties)
	p["table_type"] = "ICEBERG"
	p[locationParameter] = c.Location
	p.set(previousParameter, c.BaseLocation)
	p.set("uuid", c.Next.UUID)
	p.set(hashParameter, hash)
	p.set("COLUMN_STATS_ACCURATE", "")
	p.describeSnapshots(c.Next)
	c.describeDefinitions(table)
	if c.Next.Location != c.Base.Location && table.Sd != nil {
		table.Sd.Location = c.Next.Location
	}
}

// copyProperties copies only what the commit changes: the metastore vouches for the metadata file, and not the other way round.
func (p hiveParameters) copyProperties(before, after map[string]string) {
	inHive := func(name string) string {
		if name == "gc.enabled" {
			return "external.table.purge"
		}
		return name
	}
	for name := range before {
		if _, stays := after[name]; !stays {
			delete(p, inHive(name))
		}
	}
	for name, value := range after {
		if old, found := before[name]; !found || old != value {
			p[inHive(name)] = value
		}
	}
}

func (p hiveParameters) describeSnapshots(meta *tablemeta.Metadata) {
	p.set("snapshot-count", fmt.Sprint(len(meta.Snapshots)))
	current := meta.Current()
	if current == nil {
		for _, name := range []string{"current-snapshot-id", "current-snapshot-timestamp-ms", "current-snapshot-summary"} {
			delete(p, name)
		}
		return
	}
	p.set("current-snapshot-id", fmt.Sprint(current.ID))
	p.set("current-snapshot-timestamp-ms", fmt.Sprint(current.TimestampMS))
	p.set("numFiles", current.Summary["total-data-files"])
	p.set("numRows", current.Summary["total-records"])
	p.set("totalSize", current.Summary["total-files-size"])
	summary := map[string]string{}
	maps.Copy(summary, current.Summary)
	delete(summary, "operation")
	p.set("current-snapshot-summary", string(tablemeta.JSON(summary)))
}

// definitionsOf returns a table's current schema, default spec and default sort order. One without fields is nil.
func definitionsOf(m *model.Model) (inUse [3]json.RawMessage) {
	if schema, err := m.Current(); err == nil && len(schema.Row.Children) > 0 {
		inUse[0] = tablemeta.JSON(schema.JSON)
	}
	if spec := m.DefaultSpec(); spec != nil && len(spec.Fields) > 0 {
		inUse[1] = fmt.Appendf(nil, `{"spec-id":%d,"fields":%s}`, spec.ID, tablemeta.JSON(spec.JSON))
	}
	if len(m.SortOrder()) > 0 {
		inUse[2] = tablemeta.JSON(m.SortOrderJSON())
	}
	return inUse
}

// definitionsInUse is definitionsOf for the draft of a new table.
func definitionsInUse(draft []byte) (inUse [3]json.RawMessage) {
	meta, err := tablemeta.ParseDraft(draft)
	if err != nil {
		return inUse
	}
	return definitionsOf(model.New(meta))
}

// describeDefinitions leaves what is unchanged as the engine wrote it.
func (c Change) describeDefinitions(table *metastore.Table) {
	next := model.New(c.Next)
	before, after := definitionsOf(model.New(c.Base)), definitionsOf(next)
	for i, parameter := range []string{"current-schema", "default-partition-spec", "default-sort-order"} {
		if !bytes.Equal(before[i], after[i]) {
			hiveParameters(table.Parameters).set(parameter, string(after[i]))
		}
	}
	schema, err := next.Current()
	if err != nil || table.Sd == nil || bytes.Equal(before[0], after[0]) {
		return
	}
	table.Sd.Cols = nil
	for _, field := range schema.Row.Children {
		table.Sd.Cols = append(table.Sd.Cols, &metastore.FieldSchema{Name: field.Name, Type: hiveType(field)})
	}
}

var hiveTypes = map[column.Kind]string{
	column.Null: "void", column.Boolean: "boolean", column.Int: "int", column.Long: "bigint", column.Float: "float", column.Double: "double",
	column.Date: "date", column.Time: "string", column.Timestamp: "timestamp", column.String: "string", column.UUID: "string",
}

// hiveType is only shown to people: engines read the schema from the metadata file.
func hiveType(t *column.Type) string {
	var parts []string
	for _, child := range t.Children {
		if t.Kind == column.Struct {
			parts = append(parts, child.Name+":"+hiveType(child))
		} else {
			parts = append(parts, hiveType(child))
		}
	}
	switch inner := strings.Join(parts, ","); t.Kind {
	case column.Struct:
		return "struct<" + inner + ">"
	case column.List:
		return "array<" + inner + ">"
	case column.Map:
		return "map<" + inner + ">"
	case column.Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	return cmp.Or(hiveTypes[t.Kind], "binary")
}
