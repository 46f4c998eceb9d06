package parquetrows

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/bits-and-blooms/bitset"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

// someRows returns the wanted rows of a file of one group as JSON.
func someRows(f *File, wanted *bitset.BitSet) ([]string, error) {
	return someRowsAs(f, wanted, Some{To: f.Footer.Rows})
}

func someRowsAs(f *File, wanted *bitset.BitSet, some Some) (rows []string, err error) {
	appendRow := column.JSON(f.Type())
	some.NextWanted = wanted.NextSet
	err = f.ReadSome(column.Group{}, f.Type(), some, func(start int64, count int, root *column.Vector) error {
		lookUpAll(root)
		for i := range count {
			if wanted.Test(uint(start) + uint(i)) {
				rows = append(rows, string(must(appendRow(nil, root, i))))
			}
		}
		return nil
	})
	return rows, err
}

func lookUpAll(v *column.Vector) {
	for _, child := range v.LookUp().Children {
		lookUpAll(child)
	}
}

func openAuthentic(data []byte) *File {
	return must(Open(bytes.NewReader(data), int64(len(data)), Options{Authentic: true}))
}

// mixedRows returns flat and nested rows with nulls, and the same as JSON.
func mixedRows(t testing.TB, count int) (arrow.RecordBatch, []string) {
	random := rand.New(rand.NewPCG(1, 2))
	orNull := func(format string, args ...any) string {
		if random.IntN(5) == 0 {
			return "null"
		}
		return fmt.Sprintf(format, args...)
	}
	rows := make([]string, count)
	for i := range rows {
		items := strings.TrimSuffix(strings.Repeat(orNull(`"w%d"`, i)+",", i%4), ",")
		rows[i] = fmt.Sprintf(`{"id":%d,"text":%s,"few":%s,"flag":%s,"point":%s,"words":%s}`,
			i, orNull(`"text %d"`, i), orNull(`"%d"`, i%7), orNull("%t", i%3 == 0), orNull(`{"x":%s}`, orNull("%d", i)), orNull("[%s]", items))
	}
	text := arrow.BinaryTypes.String
	batch := batchOf(t, "["+strings.Join(rows, ",")+"]", arrowField("id", "1", arrow.PrimitiveTypes.Int64, false), arrowField("text", "2", text, true),
		arrowField("few", "3", text, true), arrowField("flag", "4", arrow.FixedWidthTypes.Boolean, true),
		arrowField("point", "5", arrow.StructOf(arrowField("x", "6", arrow.PrimitiveTypes.Int32, true)), true), arrowField("words", "7", arrow.ListOf(text), true))
	return batch, rows
}

func TestSkippingGivesTheRowsOfAWholeRead(t *testing.T) {
	const count = 10_000
	random := rand.New(rand.NewPCG(1, 2))
	batch, written := mixedRows(t, count)
	layouts := map[string][]arrowpq.WriterProperty{
		"dictionary": nil,
		"fallback":   {arrowpq.WithDictionaryPageSizeLimit(4 << 10)},
		"one page":   {arrowpq.WithDataPageSize(1 << 20)},
		"delta": {arrowpq.WithDictionaryDefault(false), arrowpq.WithEncodingFor("text", arrowpq.Encodings.DeltaByteArray),
			arrowpq.WithEncodingFor("id", arrowpq.Encodings.DeltaBinaryPacked)},
	}
	for name, layout := range layouts {
		for _, version := range []arrowpq.DataPageVersion{arrowpq.DataPageV1, arrowpq.DataPageV2} {
			data := write(t, batch, append([]arrowpq.WriterProperty{arrowpq.WithPageIndexEnabled(true), arrowpq.WithDataPageVersion(version), arrowpq.WithDataPageSize(64),
				arrowpq.WithBatchSize(100), arrowpq.WithCompression(compress.Codecs.Snappy)}, layout...)...)
			f := open(data)
			var all []string
			appendRow := column.JSON(f.Type())
			require.NoError(t, f.Read(f.Type(), func(count int, root *column.Vector) error {
				for i := range count {
					all = append(all, string(must(appendRow(nil, root, i))))
				}
				return nil
			}))
			require.True(t, slices.Equal(written, all), "%s, %v", name, version)
			choices := [][]uint{nil, {0}, {count - 1}, {99, 100, 200}, {84, 1000, count - 16}}
			for size := 1; size < 40; size *= 2 {
				choice := make([]uint, size)
				for i := range choice {
					choice[i] = random.UintN(count)
				}
				choices = append(choices, slices.Compact(slices.Sorted(slices.Values(choice))))
			}
			for _, choice := range choices {
				var want []string
				wanted := bitset.New(count)
				for _, row := range choice {
					wanted.Set(row)
					want = append(want, all[row])
				}
				got, err := someRows(f, wanted)
				require.NoError(t, err, "%s, %v, %v", name, version, choice)
				require.Equal(t, want, got, "%s, %v, %v", name, version, choice)

				from, kept := random.UintN(count/2), new(KeptPages)
				wanted, want = bitset.New(count), nil
				for _, row := range choice {
					if row >= from && row < from+count/2 {
						wanted.Set(row - from)
						want = append(want, all[row])
					}
				}
				for _, coded := range []bool{true, false} {
					got, err = someRowsAs(openAuthentic(data), wanted, Some{From: int64(from), To: int64(from + count/2), Coded: coded, Kept: kept})
					require.NoError(t, err, "%s, %v, %v from %d", name, version, choice, from)
					require.Equal(t, want, got, "%s, %v, %v from %d", name, version, choice, from)
				}
			}
		}
	}
}

func TestSkippedPagesMustAddUp(t *testing.T) {
	read := func(first []byte) ([]string, error) {
		file := twoInts()
		file.rows, file.values = 44, 44
		file.pages = slices.Concat(first, page(2, parquet.Plain, sevenAndEight), page(40, parquet.Plain, make([]byte, 160)))
		return someRows(open(file.bytes()), bitset.New(44).Set(3))
	}
	rows, err := read(append(pageHeader(2, parquet.Plain, 8, 1).Append(nil), 0))
	require.NoError(t, err, "the page would not decompress, but nothing of it is needed")
	require.Equal(t, []string{`{"n":8}`}, rows)
	for _, claimed := range []int{0, 1, 3} {
		_, err := read(page(claimed, parquet.Plain, sevenAndEight))
		require.Equal(t, fault.Corrupt, fault.Of(err), claimed)
	}
}
