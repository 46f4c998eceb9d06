package javaform

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const firstPartitionFieldID = 1000

var (
	decimalType    = regexp.MustCompile(`^decimal\(\s*(\d+)\s*,\s*(\d+)\s*\)$`)
	fixedType      = regexp.MustCompile(`^fixed\[\s*(\d+)\s*]$`)
	knownTransform = regexp.MustCompile(`(?i)^(identity|year|month|day|hour|void|(bucket|truncate)\[\d+])$`)
	plainDecimal   = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)
	timeLayouts    = map[string]string{
		"date": time.DateOnly, "time": "15:04:05.999999",
		"timestamp": "2006-01-02T15:04:05.999999", "timestamptz": "2006-01-02T15:04:05.999999-07:00",
		"timestamp_ns": "2006-01-02T15:04:05.999999999", "timestamptz_ns": "2006-01-02T15:04:05.999999999-07:00",
	}
)

// schemasAndSpecs rebuilds a table's schemas, partition specs and sort orders.
func (j *former) schemasAndSpecs(o *object, version int) {
	if version == 1 {
		if o.Value("schemas") == nil {
			o.Put("schemas", []any{o.Value("schema")})
			o.Put("current-schema-id", asObject(o.Value("schema")).Value("schema-id"))
			fill(o, "current-schema-id", jsonNumber(0))
		}
		if o.Value("partition-specs") == nil {
			o.Put("partition-specs", []any{objectOf("spec-id", jsonNumber(0), "fields", o.Value("partition-spec"))})
			o.Put("default-spec-id", jsonNumber(0))
		}
		if o.Value("sort-orders") == nil {
			o.Put("sort-orders", []any{objectOf("order-id", jsonNumber(0), "fields", []any{})})
			o.Put("default-sort-order-id", jsonNumber(0))
		}
	}
	j.each(o, "schemas", func(schema *object) *object {
		fill(schema, "schema-id", jsonNumber(0))
		if len(listOf(schema, "identifier-field-ids")) == 0 {
			schema.Delete("identifier-field-ids")
		}
		j.each(schema, "fields", j.field)
		schema = j.pick(schema, "type schema-id identifier-field-ids? fields")
		if id, isNumber := schema.Value("schema-id").(json.Number); isNumber && id == o.Value("current-schema-id") {
			o.Put("schema", schema)
		}
		return schema
	})
	lastID := firstPartitionFieldID - 1
	j.each(o, "partition-specs", func(spec *object) *object {
		for i, item := range listOf(spec, "fields") {
			field := asObject(item)
			fill(field, "field-id", jsonNumber(firstPartitionFieldID+i))
			if id, isNumber := field.Value("field-id").(json.Number); isNumber {
				n, _ := strconv.Atoi(string(id))
				lastID = max(lastID, n)
			}
			editText(field, "transform", javaTransform)
		}
		j.each(spec, "fields", j.picker("name transform source-id field-id"))
		if id, isNumber := spec.Value("spec-id").(json.Number); isNumber && id == o.Value("default-spec-id") {
			o.Put("partition-spec", spec.Value("fields"))
		}
		return j.pick(spec, "spec-id fields")
	})
	if version == 1 {
		fill(o, "last-partition-id", jsonNumber(lastID))
	}
	j.each(o, "sort-orders", func(order *object) *object {
		j.each(order, "fields", func(field *object) *object {
			editText(field, "transform", javaTransform)
			editText(field, "direction", strings.ToLower)
			editText(field, "null-order", strings.ToLower)
			return j.pick(field, "transform source-id direction null-order")
		})
		return j.pick(order, "order-id fields")
	})
}

func javaTransform(name string) string {
	if knownTransform.MatchString(name) {
		return strings.ToLower(name)
	}
	return name
}

func (j *former) field(o *object) *object {
	j.dataType(o, "type")
	kind, _ := o.Value("type").(string)
	for _, name := range []string{"initial-default", "write-default"} {
		if slices.Contains(o.Keys(), name) {
			o.Put(name, j.defaultValue(kind, o.Value(name)))
		}
	}
	return j.pick(o, "id name required type doc? initial-default? write-default?")
}

// dataType rebuilds the member that holds a type.
func (j *former) dataType(parent *object, name string) {
	switch t := parent.Value(name).(type) {
	case string:
		lower := strings.ToLower(t)
		if strings.HasPrefix(lower, "geo") { // Java's versions differ in which of their parameters they write
			j.unsure = true
			return
		}
		parent.Put(name, fixedType.ReplaceAllString(decimalType.ReplaceAllString(lower, "decimal($1, $2)"), "fixed[$1]"))
	case *object:
		switch t.Value("type") {
		case "list":
			j.dataType(t, "element")
			parent.Put(name, j.pick(t, "type element-id element element-required"))
		case "map":
			j.dataType(t, "key")
			j.dataType(t, "value")
			parent.Put(name, j.pick(t, "type key-id key value-id value value-required"))
		default:
			j.each(t, "fields", j.field)
			parent.Put(name, j.pick(t, "type fields"))
		}
	}
}

func (j *former) defaultValue(kind string, value any) any {
	switch value := value.(type) {
	case bool:
		return value
	case json.Number:
		switch kind {
		case "float":
			return j.float(value, 32)
		case "double":
			return j.float(value, 64)
		}
		j.doubtIf(kind != "int" && kind != "long")
		return value
	case string:
		switch layout := timeLayouts[kind]; {
		case kind == "string", strings.HasPrefix(kind, "decimal") && plainDecimal.MatchString(value):
			return value
		case kind == "uuid":
			return strings.ToLower(value)
		case kind == "binary", strings.HasPrefix(kind, "fixed"):
			return strings.ToUpper(value)
		case layout != "":
			if moment, err := time.Parse(strings.Replace(layout, "-07", "Z07", 1), value); err == nil {
				return moment.UTC().Format(layout)
			}
		}
	}
	j.unsure = true
	return value
}

// float formats a number as Java's Float.toString or Double.toString does.
func (j *former) float(value json.Number, size int) json.Number {
	f, err := strconv.ParseFloat(string(value), size)
	format := byte('f')
	if magnitude := math.Abs(f); f != 0 && (magnitude < 1e-3 || magnitude >= 1e7) {
		format = 'E'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(f, format, -1, size), "E")
	// Before JDK 19, Java gives some numbers more digits than they need.
	j.doubtIf(err != nil || scientific || len(digits) > size/4)
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	if scientific {
		power, _ := strconv.Atoi(exponent)
		digits += "E" + strconv.Itoa(power)
	}
	return json.Number(digits)
}
