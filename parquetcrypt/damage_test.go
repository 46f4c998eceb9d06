package parquetcrypt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	arrowpq "github.com/apache/arrow-go/v18/parquet"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// wantError checks that err is kind and no other kind, and mentions each of words.
func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	for _, k := range []error{kind, ErrCorrupt, ErrTruncated, ErrUnsupported} {
		if errors.Is(err, k) != (k == kind) {
			t.Fatalf("got %v, want only %v", err, kind)
		}
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func TestRefusals(t *testing.T) {
	stored := write(100, encryption(testKey))
	size := int64(len(stored))
	signed := write(100, encryption(testKey, arrowpq.WithPlaintextFooter()))
	ownKey := arrowpq.ColumnPathToEncryptionPropsMap{"b": arrowpq.NewColumnEncryptionProperties("b", arrowpq.WithKey(testPrefix))}
	prefixed := arrowpq.NewFileEncryptionProperties(testKey, arrowpq.WithAadPrefix("another"))
	setInB := func(id int16, n int64) []byte {
		return takeApart(stored).withColumns(func(i int, column *thrift.Struct) {
			if i == 1 {
				column.Set(id, thrift.I64(n))
			}
		})
	}
	for name, c := range map[string]struct {
		stored []byte
		opts   Options
		kind   error
		words  string
	}{
		"wrong key":      {stored, Options{Key: []byte(testPrefix), AADPrefix: []byte(testPrefix)}, ErrCorrupt, "key is wrong"},
		"wrong prefix":   {stored, Options{Key: []byte(testKey), AADPrefix: []byte("x")}, ErrCorrupt, "swapped"},
		"missing prefix": {stored, Options{Key: []byte(testKey)}, ErrCorrupt, "asks for an AAD prefix"},
		"stored prefix":  {write(100, arrowpq.WithEncryptionProperties(prefixed)), testOptions, ErrCorrupt, "stored AAD prefix"},
		"signed footer":  {flipped(signed, int64(bytes.LastIndex(signed, []byte("schema")))), testOptions, ErrCorrupt, "fails authentication"},
		"not encrypted":  {write(100), testOptions, ErrCorrupt, "not encrypted"},
		"CTR":            {fixture("java-ctr.encrypted"), testOptions, ErrCorrupt, "CTR"},
		"column key":     {write(100, encryption(testKey, arrowpq.WithEncryptedColumns(ownKey))), testOptions, ErrUnsupported, `column "b"`},
		"empty":          {nil, testOptions, ErrCorrupt, "too few"},
		"first magic":    {flipped(stored, 0), testOptions, ErrCorrupt, "starts with neither"},
		"last magic":     {flipped(stored, size-1), testOptions, ErrCorrupt, "does not end"},
		"footer length":  {flipped(stored, size-5), testOptions, ErrCorrupt, "footer claims"},
		"overlap":        {setInB(parquet.ColumnDictionaryOffset, 10), testOptions, ErrCorrupt, "overlaps"},
		"huge chunk":     {setInB(parquet.ColumnStoredSize, math.MaxInt64), testOptions, ErrCorrupt, "outside"},
		"negative chunk": {setInB(parquet.ColumnStoredSize, -1), testOptions, ErrCorrupt, "outside"},
		"distant bloom":  {setInB(parquet.ColumnBloomOffset, size), testOptions, ErrCorrupt, "outside"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := open(c.stored, c.opts)
			wantError(t, err, c.kind, c.words)
		})
	}
}

func TestRelabelledAsCTR(t *testing.T) {
	stored := fixture("java-v2.encrypted")
	stored[must(open(stored, testOptions)).dataEnd+1] = parquet.AlgorithmCTR<<4 | byte(thrift.TypeStruct)
	_, err := open(stored, testOptions)
	wantError(t, err, ErrCorrupt, "CTR")
	_, err = must(open(stored, ctrOptions)).ReadAt(dirty(100), 0)
	wantError(t, err, ErrCorrupt, "relabelled")
}

func TestAFlippedBitGivesRightBytesOrAnError(t *testing.T) {
	for _, name := range []string{"java-v2", "arrow-cpp-v2idx"} {
		stored := fixture(name + ".encrypted")
		want, rng := viewOf(stored, testOptions), rand.New(rand.NewPCG(2, 2))
		for range 200 {
			off := rng.Int64N(int64(len(stored)))
			r, err := open(flipped(stored, off), testOptions)
			if err != nil {
				wantError(t, err, ErrCorrupt)
				continue
			}
			p := dirty(r.Size())
			n, err := r.ReadAt(p, 0)
			_, verifyErr := r.Verify()
			if !bytes.Equal(p[:n], want[:n]) || (err == nil) != (verifyErr == nil) || err == nil && off < r.dataEnd {
				t.Fatalf("%s, flip at %d: read %d bytes, %v; Verify: %v", name, off, n, err, verifyErr)
			}
		}
	}
}

func TestClearLevelsAreCheckedByCRC(t *testing.T) {
	stored := fixture("java-v2.encrypted")
	d := newDecoder(must(open(stored, testOptions)), bytes.NewReader(stored))
	for i := range d.regions {
		g := &d.regions[i]
		for p := (page{}); g.paged() && p.end < g.end; {
			if p = must(d.nextHeader(g, p)); d.levelsSize() > 0 {
				_, err := must(open(flipped(stored, p.body), testOptions)).ReadAt(dirty(1), p.body)
				wantError(t, err, ErrCorrupt, "CRC")
				return
			}
		}
	}
	t.Fatal("the file has no clear levels")
}

func TestDamageIsLocal(t *testing.T) {
	indexed, walked := firstChunkPages(bigIndexed()), firstChunkPages(bigWalked())
	index := must(open(bigIndexed(), testOptions)).firstRegion(regionOffsetIndex)
	for name, c := range map[string]struct {
		stored           []byte
		flip, start, end int64
		words            string
	}{
		"body":             {bigIndexed(), indexed[4] - 50, indexed[3], indexed[4], ", page 3 at offset"},
		"header":           {bigIndexed(), indexed[3] + 20, indexed[3], indexed[4], "header of page 3"},
		"first header":     {bigIndexed(), indexed[0] + 20, indexed[0], indexed[1], "header of"},
		"length":           {bigIndexed(), indexed[3] + 3, indexed[3], indexed[4], "length does not fit"},
		"offset index":     {bigIndexed(), index.start + 20, index.start, index.end, "offset index"},
		"body, no index":   {bigWalked(), walked[4] - 50, walked[3], walked[4], ", page 3 at offset"},
		"header, no index": {bigWalked(), walked[3] + 20, walked[3], walked[len(walked)-1], "header of page 3"},
	} {
		t.Run(name, func(t *testing.T) {
			want, r := viewOf(c.stored, testOptions), must(open(flipped(c.stored, c.flip), testOptions))
			for _, good := range [][2]int64{{c.end, r.Size()}, {0, c.start}} {
				p := dirty(good[1] - good[0])
				if _, err := r.ReadAt(p, good[0]); err != nil || !bytes.Equal(p, want[good[0]:good[1]]) {
					t.Errorf("%v differs: %v", good, err)
				}
			}
			for _, off := range []int64{0, c.start, c.end - 1} {
				n, err := r.ReadAt(dirty(c.end-off), off)
				wantError(t, err, ErrCorrupt, `row group 0, column "a"`, c.words)
				if int64(n) != max(0, c.start-off) {
					t.Errorf("read %d bytes at %d, with damage from %d", n, off, c.start)
				}
			}
			blocksOf(t, r)
			_, err := r.Verify()
			wantError(t, err, ErrCorrupt, c.words, "(1 of ")
		})
	}
}

func TestSwappedPages(t *testing.T) {
	stored, pages := bytes.Clone(bigIndexed()), firstChunkPages(bigIndexed())
	copy(stored[pages[2]:pages[3]], stored[pages[1]:pages[2]])
	_, err := must(open(stored, testOptions)).ReadAt(dirty(1), pages[2])
	wantError(t, err, ErrCorrupt, "page 2", "fails authentication")
}

func TestVerifyCounts(t *testing.T) {
	pages := firstChunkPages(bigIndexed())
	_, err := must(open(flipped(bigIndexed(), pages[1]+20, pages[3]-1, pages[9]-1), testOptions)).Verify()
	wantError(t, err, ErrCorrupt, fmt.Sprint("page 1 at offset ", pages[1]), "(3 of ")

	f := takeApart(fixture("arrow-cpp-v2idx.encrypted"))
	f.data = slices.Concat(f.data, []byte("hid\x00den"))
	stored := f.withFooter(f.footer)
	if report, err := must(open(stored, testOptions)).Verify(); err != nil || report != (Report{Stray: 6}) {
		t.Errorf("Verify = %+v, %v", report, err)
	}
	if bytes.Contains(viewOf(stored, testOptions), []byte("hid\x00den")) {
		t.Error("the view shows stray bytes")
	}
}

func TestSourceFailures(t *testing.T) {
	broken := fmt.Errorf("connection lost: %w", io.EOF)
	for _, stored := range [][]byte{bigIndexed(), bigWalked()} {
		r, src := openSpied(stored)
		calls := []func() error{
			func() error { _, err := NewReader(src, r.Size(), testOptions); return err },
			func() error { _, _, err := r.Block(blockSize); return err },
			func() error { _, err := r.ReadAt(dirty(10), 2*blockSize); return err },
			func() error { _, err := r.Verify(); return err },
		}
		for _, call := range calls {
			src.err = broken
			wantError(t, call(), broken)
			src.err = io.EOF
			wantError(t, call(), ErrTruncated)
			src.err = nil
			if err := call(); err != nil {
				t.Errorf("after the source recovered: %v", err)
			}
		}
		src.err = broken
		_, err := IsEncrypted(src, r.Size())
		wantError(t, err, broken)
	}
}

func TestIsEncryptedOnOtherBytes(t *testing.T) {
	for data, want := range map[string]bool{
		"": false, "not Parquet at all": false, "PAR1\xff\xff\x02\x00\x00\x00PAR1": false, "PARE with its end cut off": true,
	} {
		if got, err := IsEncrypted(strings.NewReader(data), int64(len(data))); got != want || err != nil {
			t.Errorf("%q: %v, %v", data, got, err)
		}
	}
}
