package datafile

import (
	"math"
	"strconv"
	"strings"

	"icefs/internal/format/column"
	"icefs/internal/table/model"
)

// A mode says which statistics a column gets. One above modeCounts gives
// bounds too, and is the length to which they are cut.
type mode int

const (
	modeNone    mode = -1
	modeCounts  mode = 0
	modeDefault mode = 16
	modeFull    mode = math.MaxInt32

	metricsPrefix = "write.metadata.metrics."
)

func parseMode(text string, fallback mode) mode {
	switch text = strings.ToLower(text); text {
	case "none":
		return modeNone
	case "counts":
		return modeCounts
	case "full":
		return modeFull
	}
	digits, opens := strings.CutPrefix(text, "truncate(")
	digits, closes := strings.CutSuffix(digits, ")")
	if length, err := strconv.ParseInt(digits, 10, 32); opens && closes && err == nil && length > 0 {
		return mode(length)
	}
	return fallback
}

// metricsModes gives each leaf's mode by its id, by the rules of Java's MetricsConfig.
func metricsModes(schema *model.Schema, row *column.Type, sortedBy []model.SortField, properties map[string]string) map[int]mode {
	limit, err := strconv.Atoi(properties[metricsPrefix+"max-inferred-column-defaults"])
	if err != nil || limit < 0 {
		limit = 100
	}
	configured, isConfigured := properties[metricsPrefix+"default"]
	usual := parseMode(configured, modeDefault)
	modes := map[int]mode{}
	ids := leafIDs(schema.Row)
	for _, id := range leafIDs(row) {
		modes[id] = usual
	}
	for i, id := range ids {
		if !isConfigured && i >= limit {
			modes[id] = modeNone
		}
	}
	for _, field := range sortedBy {
		if column.ParseTransform(field.Transform).PreservesOrder() && modes[field.SourceID] <= modeCounts {
			modes[field.SourceID] = modeDefault
		}
	}
	for _, id := range ids {
		c, _ := schema.Column(id)
		modes[id] = parseMode(properties[metricsPrefix+"column."+c.Name], modes[id])
	}
	return modes
}

// leafIDs lists a level's own leaves before those of the levels beneath it.
func leafIDs(t *column.Type) []int {
	var own, deeper []int
	for _, field := range t.Children {
		if field.Kind.IsNested() {
			deeper = append(deeper, leafIDs(field)...)
		} else {
			own = append(own, field.ID)
		}
	}
	return append(own, deeper...)
}
