package testlake

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
)

// IDDigest returns the SHA-256 of the ids in ascending order, in decimal, joined by newlines.
func IDDigest(ids []int64) string {
	lines := make([]string, len(ids))
	for i, id := range slices.Sorted(slices.Values(ids)) {
		lines[i] = strconv.FormatInt(id, 10)
	}
	return SHA256([]byte(strings.Join(lines, "\n")))
}

// ParquetIDs reads every column of a plain Parquet file with arrow-go, and returns the column "id"
// in file order.
func ParquetIDs(t testing.TB, data []byte) []int64 {
	t.Helper()
	_, ids, err := readParquet(data)
	check(t, err)
	return ids
}

// AssertPlaintext stops the test unless data is what Java decrypts for the file.
func AssertPlaintext(t testing.TB, data []byte, want File) {
	t.Helper()
	if err := CheckPlaintext(data, want); err != nil {
		t.Fatalf("%s: %v", want.Location, err)
	}
}

// CheckPlaintext is AssertPlaintext for goroutines and for programs that are not tests.
func CheckPlaintext(data []byte, want File) error {
	if int64(len(data)) != want.Size() {
		return fmt.Errorf("has %d bytes, want %d", len(data), want.Size())
	}
	if want.Envelope != "parquet" {
		if got := SHA256(data); got != want.PlaintextSHA256 {
			return fmt.Errorf("has SHA-256 %s, want %s", got, want.PlaintextSHA256)
		}
		return nil
	}
	rows, ids, err := readParquet(data)
	switch {
	case err != nil:
		return err
	case rows != want.RecordCount:
		return fmt.Errorf("has %d rows, want %d", rows, want.RecordCount)
	case want.IDSHA256 != "" && IDDigest(ids) != want.IDSHA256:
		return errors.New("has other ids than Java read")
	}
	return nil
}

// readParquet decodes every page, so that damage in any column shows. It stays below Arrow's
// types, which do not cover all of Iceberg's.
func readParquet(data []byte) (rows int64, ids []int64, err error) {
	if !bytes.HasPrefix(data, []byte("PAR1")) {
		return 0, nil, errors.New("does not start with PAR1")
	}
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = reader.Close() }()
	for g := range reader.NumRowGroups() {
		group := reader.RowGroup(g)
		for c := range group.NumColumns() {
			path := reader.MetaData().Schema.Column(c).Path()
			longs, err := readChunk(group, c)
			if err != nil {
				return 0, nil, fmt.Errorf("row group %d, column %s: %w", g, path, err)
			}
			if path == "id" {
				ids = append(ids, longs...)
			}
		}
		rows += group.NumRows()
	}
	return rows, ids, nil
}

// readChunk decodes a column chunk, and returns its values if they are 64-bit integers.
func readChunk(group *file.RowGroupReader, index int) (longs []int64, err error) {
	chunk, err := group.MetaData().ColumnChunk(index)
	if err != nil {
		return nil, err
	}
	count := chunk.NumValues()
	// Java's v2 pages use this pair for UUIDs and wide decimals, and arrow-go panics on it.
	if chunk.Type() == parquet.Types.FixedLenByteArray && slices.Contains(chunk.Encodings(), parquet.Encodings.DeltaByteArray) {
		return nil, decompressPages(group, index, count)
	}
	column, err := group.Column(index)
	if err != nil {
		return nil, err
	}
	switch typed := column.(type) {
	case *file.Int64ColumnChunkReader:
		longs, err = readValues(typed.ReadBatch, count)
	case *file.BooleanColumnChunkReader:
		_, err = readValues(typed.ReadBatch, count)
	case *file.Int32ColumnChunkReader:
		_, err = readValues(typed.ReadBatch, count)
	case *file.Int96ColumnChunkReader:
		_, err = readValues(typed.ReadBatch, count)
	case *file.Float32ColumnChunkReader:
		_, err = readValues(typed.ReadBatch, count)
	case *file.Float64ColumnChunkReader:
		_, err = readValues(typed.ReadBatch, count)
	case *file.ByteArrayColumnChunkReader:
		_, err = readValues(typed.ReadBatch, count)
	case *file.FixedLenByteArrayColumnChunkReader:
		_, err = readValues(typed.ReadBatch, count)
	default:
		err = fmt.Errorf("unknown physical type %s", column.Type())
	}
	return longs, errors.Join(err, column.Err())
}

func readValues[T any](readBatch func(int64, []T, []int16, []int16) (int64, int, error), count int64) ([]T, error) {
	values := make([]T, count)
	read, nonNull, err := readBatch(count, values, make([]int16, count), make([]int16, count))
	if err == nil && read != count {
		err = fmt.Errorf("read %d of %d values", read, count)
	}
	return values[:nonNull], err
}

func decompressPages(group *file.RowGroupReader, index int, count int64) error {
	pages, err := group.GetColumnPageReader(index)
	if err != nil {
		return err
	}
	var found int64
	for pages.Next() {
		if page, ok := pages.Page().(file.DataPage); ok {
			found += int64(page.NumValues())
		}
	}
	if pages.Err() == nil && found != count {
		return fmt.Errorf("the pages hold %d of %d values", found, count)
	}
	return pages.Err()
}
