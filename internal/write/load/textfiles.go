package load

import (
	"fmt"
	"path"
	"strings"

	"icefs/internal/base/text"
	"icefs/internal/format/parquetrows"
	"icefs/internal/write/convert"
)

var duckDBReaders = map[string]string{".csv": "read_csv", ".tsv": "read_csv", ".txt": "read_csv", ".json": "read_json", ".jsonl": "read_json", ".ndjson": "read_json"}

// literalGlob keeps DuckDB from taking a name for a pattern.
var literalGlob = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")

func sqlString(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

// parse reads a source's footer. If it has none and is named as CSV or JSON, the error says how to convert it.
func (s source) parse(src *openSource) (*parquetrows.File, error) {
	file, err := convert.Open(src, src.size)
	name := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(s.location), ".gz"), ".zst")
	reader, isText := duckDBReaders[path.Ext(name)]
	if err == nil || !isText {
		return file, err
	}
	// DuckDB would guess the types from the first rows, and round a later 1.5 to fit them.
	query := fmt.Sprintf("COPY (FROM %s(%s, sample_size = -1)) TO %s", reader, sqlString(literalGlob.Replace(s.location)), sqlString(s.location+".parquet"))
	return nil, fmt.Errorf("%w, as with: %s", err, text.Shell("duckdb", "-c", query))
}
