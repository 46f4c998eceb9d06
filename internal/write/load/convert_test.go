package load

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestAValueConvertsOnlyIfItStaysTheSame(t *testing.T) {
	oslo, err := time.LoadLocation("Europe/Oslo")
	require.NoError(t, err)
	numbers, text := arrow.PrimitiveTypes, arrow.BinaryTypes.String
	decimal := func(precision, scale int32) arrow.DataType {
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}
	}
	wall := &arrow.TimestampType{Unit: arrow.Millisecond}
	for _, c := range []struct {
		from                arrow.DataType
		to, fits, is, fails string
		zone                *time.Location
	}{
		{from: numbers.Int64, to: "int", fits: "-2147483648", is: "-2147483648", fails: "2147483648"},
		{from: numbers.Uint32, to: "long", fits: "4294967295", is: "4294967295"},
		{from: numbers.Uint64, to: "long", fits: `"9223372036854775807"`, is: "9223372036854775807", fails: `"9223372036854775808"`},
		{from: numbers.Int64, to: "double", fits: `"9007199254740992"`, is: "9007199254740992", fails: `"9007199254740993"`},
		{from: numbers.Float64, to: "long", fits: "7.0", is: "7", fails: "7.5"},
		{from: numbers.Float64, to: "long", fits: "-0.0", is: "0", fails: `"NaN"`},
		{from: numbers.Float64, to: "float", fits: "0.5", is: "0.5", fails: "0.1"},
		{from: numbers.Float64, to: "decimal(9,2)", fits: "19.99", is: `"19.99"`, fails: "19.999"},
		{from: numbers.Int32, to: "decimal(4,2)", fits: "-99", is: `"-99.00"`, fails: "100"},
		{from: decimal(9, 3), to: "decimal(9,2)", fits: `"-1.250"`, is: `"-1.25"`, fails: `"1.251"`},
		{from: decimal(38, 0), to: "decimal(30,5)", fits: `"1234567890123456789012345"`, is: `"1234567890123456789012345.00000"`, fails: `"12345678901234567890123456"`},
		{from: arrow.FixedWidthTypes.Timestamp_ns, to: "timestamptz", fits: "-1000", is: `"1969-12-31T23:59:59.999999+00:00"`, fails: "-1"},
		{from: arrow.FixedWidthTypes.Timestamp_ms, to: "timestamptz_ns", fits: "1", is: `"1970-01-01T00:00:00.001000000+00:00"`, fails: "9300000000000"},
		{from: wall, to: "date", fits: `"1969-12-31"`, is: `"1969-12-31"`, fails: `"1969-12-31 00:00:01"`},
		{from: wall, to: "timestamptz", fits: "null", is: "null", fails: "0"},
		{from: wall, to: "timestamptz", fits: `"2026-07-01 12:00"`, is: `"2026-07-01T10:00:00.000000+00:00"`, fails: `"2026-10-25 02:30"`, zone: oslo},
		{from: wall, to: "timestamptz", fits: `"2026-03-29 03:00"`, is: `"2026-03-29T01:00:00.000000+00:00"`, fails: `"2026-03-29 02:30"`, zone: oslo},
		{from: arrow.FixedWidthTypes.Time32ms, to: "time", fits: "1500", is: `"00:00:01.500000"`},
		{from: arrow.FixedWidthTypes.Time64ns, to: "time", fits: "1000", is: `"00:00:00.000001"`, fails: "1"},
		{from: text, to: "uuid", fits: `"4eedd054-e174-b5b4-1e1b-593c16525781"`, is: `"4eedd054-e174-b5b4-1e1b-593c16525781"`, fails: `"4eedd054"`},
		{from: arrow.BinaryTypes.Binary, to: "string", fits: `"w6k="`, is: `"é"`, fails: `"6Q=="`},
		{from: arrow.BinaryTypes.Binary, to: "fixed[2]", fits: `"w6k="`, is: `"c3a9"`, fails: `"6Q=="`},
		{from: text, to: "long", fits: "null", is: "null", fails: `"7"`},
	} {
		t.Run(fmt.Sprint(c.from, " to ", c.to), func(t *testing.T) {
			t.Parallel()
			f, _ := newTableOf(t, fmt.Sprintf(`{"id":1,"name":"v","type":%q,"required":false}`, c.to))
			options, fields := underMasterKey, []arrow.Field{field("V", c.from)}
			options.TimeZone = c.zone
			if c.fails != "" {
				f.refuse(options, `"v", in row 4, has`, parquetFile(t, fields, fmt.Sprintf(`[{},{},{"V":%s},{"V":%s}]`, c.fits, c.fails)))
			}
			f.append(options, parquetFile(t, fields, fmt.Sprintf(`[{"V":%s},{}]`, c.fits)))
			assert.Equal(t, []string{`{"v":` + c.is + `}`, `{"v":null}`}, f.rows())
		})
	}
}

func TestEveryColumnThatDoesNotFitIsNamed(t *testing.T) {
	f, _ := newTableOf(t, `{"id":1,"name":"a","type":"int","required":true},{"id":2,"name":"b","type":"int","required":false}`)
	path := parquetFile(t, []arrow.Field{field("a", arrow.PrimitiveTypes.Int32), field("b", arrow.PrimitiveTypes.Float64)}, `[{"b":1},{"a":1},{"a":2,"b":0.5}]`)
	f.refuse(underMasterKey, `"a", in row 1, is null`, path)
	f.refuse(underMasterKey, `"b", in row 3, has 0.5 (double), but is int`, path)
}

func TestRowsAreSplitByPartitionWithNoPlaintextOnDisk(t *testing.T) {
	defer func(before int64) { writerMemory = before }(writerMemory)
	const secret, partitions = "confidential-remark", 30
	var given, want []string
	for i := range 4 * partitions {
		given = append(given, fmt.Sprintf(`{"name":"%s %d","user id":%d}`, secret, i, i%partitions))
		want = append(want, strings.TrimSuffix(given[i], "}")+`,"home":null}`)
	}
	path := parquetFile(t, []arrow.Field{field("name", arrow.BinaryTypes.String), field("user id", arrow.PrimitiveTypes.Int16)}, "["+strings.Join(given, ",")+"]")
	for _, writerMemory = range []int64{1, 0} {
		f, _ := newTableOf(t, people, 2)
		dry, before := underMasterKey, testlake.Fingerprint(t, f.Lake)
		dry.DryRun = true
		assert.Equal(t, partitions, f.append(dry, path).Files)
		assert.Equal(t, before, testlake.Fingerprint(t, f.Lake))

		result := f.append(underMasterKey, path)
		assert.Equal(t, []int64{partitions, 4 * partitions}, []int64{int64(result.Files), result.Rows})
		assert.ElementsMatch(t, want, f.rows())
		assert.Equal(t, []string{want[7], want[37], want[67], want[97]}, f.rows("user id=7"))
		assert.Empty(t, f.verify())
	}
}

func TestFoldersAreSearchedAsHiveDoes(t *testing.T) {
	f, _ := newTableOf(t, people)
	folder := filepath.Dir(filepath.Dir(movedInto(t, "user id=7", onlyNames(t))))
	for _, name := range []string{"_SUCCESS", ".part-0.parquet.crc"} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), nil, 0o600))
	}
	f.append(underMasterKey, folder)
	assert.Equal(t, []string{ann("7")}, f.rows())

	require.NoError(t, os.Symlink(folder, filepath.Join(folder, "loop")))
	f.refuse(underMasterKey, "named twice", folder)
}
