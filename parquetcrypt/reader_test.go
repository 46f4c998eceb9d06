package parquetcrypt

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/iotest"

	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

func TestViewHasTheRowsOfThePlainTwin(t *testing.T) {
	for _, name := range twins {
		t.Run(name, func(t *testing.T) {
			stored := fixture(name + ".encrypted")
			got := columnsOf(t, bytes.NewReader(viewOf(stored, ctrOptions)))
			if want := columnsOf(t, bytes.NewReader(fixture(name+".parquet"))); !slices.Equal(got, want) {
				t.Error("the rows differ")
			}
			r := must(open(stored, ctrOptions))
			report, err := r.Verify()
			if clearBytes := name == "java-v2" || name == "java-ctr"; err != nil || report.Stray != 0 || (report.Unauthenticated > 0) != clearBytes {
				t.Errorf("Verify = %+v, %v", report, err)
			}
			if r.Authenticated() != (name != "java-ctr") {
				t.Errorf("Authenticated = %v", r.Authenticated())
			}
		})
	}
}

func TestKindsOfEncryption(t *testing.T) {
	const rows = 5000
	want := columnsOf(t, bytes.NewReader(write(rows)))
	storedPrefix := func() arrowpq.WriterProperty {
		return arrowpq.WithEncryptionProperties(arrowpq.NewFileEncryptionProperties(testKey, arrowpq.WithAadPrefix(testPrefix)))
	}
	onlyB := func() arrowpq.EncryptOption {
		return arrowpq.WithEncryptedColumns(arrowpq.ColumnPathToEncryptionPropsMap{"b": arrowpq.NewColumnEncryptionProperties("b")})
	}
	for name, c := range map[string]struct {
		encryption  arrowpq.WriterProperty
		key, prefix string
		clear       bool
	}{
		"24-byte key":                     {encryption(testKey + "abcdefgh"), testKey + "abcdefgh", testPrefix, false},
		"32-byte key":                     {encryption(testKey + testKey), testKey + testKey, testPrefix, false},
		"no prefix":                       {arrowpq.WithEncryptionProperties(arrowpq.NewFileEncryptionProperties(testKey)), testKey, "", false},
		"stored prefix":                   {storedPrefix(), testKey, "", false},
		"stored and supplied prefix":      {storedPrefix(), testKey, testPrefix, false},
		"plaintext footer":                {encryption(testKey, arrowpq.WithPlaintextFooter()), testKey, testPrefix, false},
		"plaintext footer, clear columns": {encryption(testKey, arrowpq.WithPlaintextFooter(), onlyB()), testKey, testPrefix, true},
		"clear columns":                   {encryption(testKey, onlyB()), testKey, testPrefix, true},
	} {
		t.Run(name, func(t *testing.T) {
			stored := write(rows, c.encryption)
			r := must(open(stored, Options{Key: []byte(c.key), AADPrefix: []byte(c.prefix)}))
			if !slices.Equal(columnsOf(t, io.NewSectionReader(r, 0, r.Size())), want) {
				t.Error("the rows differ")
			}
			if report, err := r.Verify(); err != nil || (report.Unauthenticated >= 2*8*rows) != c.clear {
				t.Errorf("Verify = %+v, %v", report, err)
			}
			if !must(IsEncrypted(bytes.NewReader(stored), r.Size())) || must(IsEncrypted(r, r.Size())) {
				t.Error("IsEncrypted is wrong about the file or its view")
			}
		})
	}
}

func TestIndexesSurvive(t *testing.T) {
	view := viewOf(fixture("java-v2.encrypted"), testOptions)
	r := must(file.NewParquetReader(bytes.NewReader(view)))
	indexes := must(r.GetPageIndexReader().RowGroup(0))
	if must(indexes.GetColumnIndex(0)) == nil {
		t.Error("no column index")
	}
	for _, location := range must(indexes.GetOffsetIndex(0)).GetPageLocations() {
		header, n, err := thrift.Parse(view[location.Offset:])
		if err != nil || int64(n)+header.Int(parquet.PageStoredSize) != int64(location.CompressedPageSize) || header.Get(parquet.PageCRC).Present() {
			t.Fatalf("the page at %d does not fill its location: %v", location.Offset, err)
		}
	}
}

func TestBloomFilters(t *testing.T) {
	stored := fixture("java-v2.encrypted")
	f := takeApart(stored)
	g := f.firstRegion(regionBloom)
	sealed := stored[g.start+moduleSize(stored[g.start:]):]
	bitset := must(f.cipher.open(nil, sealed[:moduleSize(sealed)], f.cipher.appendAAD(nil, g.module(moduleBloomBitset))))

	for _, length := range []bool{true, false} {
		view := viewOf(f.withColumns(func(_ int, column *thrift.Struct) {
			if !length {
				column.Delete(parquet.ColumnBloomLength)
			}
		}), testOptions)[g.start:g.end]
		_, n, err := thrift.Parse(view)
		rest, found := bytes.CutPrefix(view[n:], bitset)
		if err != nil || !found || (len(rest) == 0) != length || len(bytes.Trim(rest, "\x00")) > 0 {
			t.Errorf("with length %v: bitset found %v, %d bytes after it, %v", length, found, len(rest), err)
		}
	}
}

func TestRandomRangesMatchAWholeRead(t *testing.T) {
	for name, stored := range samples() {
		t.Run(name, func(t *testing.T) {
			want, r := viewOf(stored, ctrOptions), must(open(stored, ctrOptions))
			var wg sync.WaitGroup
			for seed := range uint64(4) {
				wg.Go(func() {
					rng := rand.New(rand.NewPCG(seed, 1))
					for range 100 {
						off, p := rng.Int64N(r.Size()), dirty(1+rng.Int64N(1<<rng.IntN(21)))
						n, err := r.ReadAt(p, off)
						wantN, wantErr := bytes.NewReader(want).ReadAt(dirty(int64(len(p))), off)
						if n != wantN || err != wantErr || !bytes.Equal(p[:n], want[off:off+int64(n)]) {
							t.Errorf("seed %d: %d bytes at %d: got %d, %v", seed, len(p), off, n, err)
							return
						}
					}
				})
			}
			wg.Wait()
		})
	}
}

func TestReaderAtContract(t *testing.T) {
	stored := fixture("arrow-cpp-zero.encrypted")
	r := must(open(stored, testOptions))
	if err := iotest.TestReader(io.NewSectionReader(r, 0, r.Size()), viewOf(stored, testOptions)); err != nil {
		t.Error(err)
	}
	if _, err := r.ReadAt(nil, r.Size()); err != nil {
		t.Errorf("empty read: %v", err)
	}
	if _, err := r.ReadAt(dirty(1), -1); err == nil {
		t.Error("read at a negative offset")
	}
	if _, _, err := r.Block(r.Size()); err != io.EOF {
		t.Errorf("Block at the end: %v", err)
	}
}

func blocksOf(t *testing.T, r *Reader) (blocks [][2]int64) {
	t.Helper()
	for off := int64(0); off < r.Size(); {
		start, end, err := r.Block(off)
		if err != nil || start != off || end <= start || end > r.Size() {
			t.Fatalf("Block(%d) = %d, %d, %v", off, start, end, err)
		}
		blocks, off = append(blocks, [2]int64{start, end}), end
	}
	return blocks
}

func TestBlocksPartitionTheFile(t *testing.T) {
	for name, stored := range samples() {
		t.Run(name, func(t *testing.T) {
			want := viewOf(stored, ctrOptions)
			backwards := must(open(stored, ctrOptions))
			for _, b := range slices.Backward(blocksOf(t, must(open(stored, ctrOptions)))) {
				if start, end, err := backwards.Block(b[1] - 1); err != nil || b != [2]int64{start, end} {
					t.Fatalf("block %v is [%d %d] from its end: %v", b, start, end, err)
				}
				if size := b[1] - b[0]; size > blockSize && (name != "big pages" || size > 1300<<10) {
					t.Errorf("block %v is too large", b)
				}
				p := dirty(b[1] - b[0])
				if _, err := backwards.ReadAt(p, b[0]); err != nil || !bytes.Equal(p, want[b[0]:b[1]]) {
					t.Errorf("block %v differs: %v", b, err)
				}
			}
		})
	}
}

func TestSourceReads(t *testing.T) {
	r, src := openSpied(fixture("arrow-cpp-zero.encrypted"))
	if reads := src.take(); len(reads) != 1 {
		t.Errorf("opening a tiny file of %d bytes read %v", r.Size(), reads)
	}
	r, src = openSpied(fixture("java-v2.encrypted"))
	if blocks, reads := blocksOf(t, r), src.take(); len(reads) != 2 || len(blocks) > 5 {
		t.Errorf("finding the blocks %v of a small file read %v", blocks, reads)
	}

	for _, c := range []struct {
		stored []byte
		finds  int
	}{{bigIndexed(), 1}, {bigWalked(), 3 * 4}} {
		r, src = openSpied(c.stored)
		src.take()
		blocks := blocksOf(t, r)
		if reads := src.take(); len(reads) > c.finds {
			t.Errorf("finding %d blocks read %v", len(blocks), reads)
		}
		for _, b := range blocks {
			must(r.ReadAt(dirty(b[1]-b[0]), b[0]))
			if reads := src.take(); len(reads) > 1 || len(reads) == 1 && (reads[0][0] < b[0] || reads[0][1] > b[1]) {
				t.Errorf("block %v read %v", b, reads)
			}
		}
		pages := firstChunkPages(c.stored)
		must(r.ReadAt(dirty(pages[7]-pages[5]), pages[5]+1))
		if reads := src.take(); !slices.Equal(reads, [][2]int64{{pages[5], pages[8]}}) {
			t.Errorf("the pages %v read %v", pages[5:9], reads)
		}
	}
}

func TestASlowReadBlocksNoOther(t *testing.T) {
	stored, pages := bigWalked(), firstChunkPages(bigWalked())
	far := pages[len(pages)-2]
	entered, release := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(entered); <-release })
	r := must(NewReader(readerAtFunc(func(p []byte, off int64) (int, error) {
		if off > blockSize && off <= far {
			stall()
		}
		return bytes.NewReader(stored).ReadAt(p, off)
	}), int64(len(stored)), testOptions))
	var wg sync.WaitGroup
	wg.Go(func() { must(r.ReadAt(dirty(1), far)) })
	<-entered
	for _, off := range []int64{pages[1], pages[len(pages)-1] + 5000} { // in that chunk, and in the next
		if _, err := r.ReadAt(dirty(1), off); err != nil {
			t.Error(err)
		}
	}
	close(release)
	wg.Wait()
}

func TestOffsetsBeyondFourGiB(t *testing.T) {
	const hole = 5 << 30
	small := write(5000, encryption(testKey))
	stored := takeApart(small).withColumns(func(_ int, column *thrift.Struct) {
		for _, id := range []int16{parquet.ColumnDataOffset, parquet.ColumnDictionaryOffset} {
			if off := column.Int(id); off > 0 {
				column.Set(id, thrift.I64(off+hole))
			}
		}
	})
	r := must(NewReader(readerAtFunc(func(p []byte, off int64) (int, error) {
		if off == 0 {
			return copy(p, parquet.MagicEncrypted), nil
		}
		return bytes.NewReader(stored).ReadAt(p, off-hole)
	}), hole+int64(len(stored)), testOptions))
	if !slices.Equal(columnsOf(t, io.NewSectionReader(r, 0, r.Size())), columnsOf(t, bytes.NewReader(write(5000)))) {
		t.Error("the rows differ")
	}
	if blocks := blocksOf(t, r); len(blocks) < hole/blockSize {
		t.Errorf("the gap is cut into %d blocks", len(blocks))
	}
}

func BenchmarkReadBlocks(b *testing.B) {
	for name, stored := range map[string][]byte{"32KiB pages": bigIndexed(), "1MiB pages": bigPages()} {
		b.Run(name, func(b *testing.B) {
			r, p := must(open(stored, testOptions)), make([]byte, 2*blockSize)
			b.SetBytes(r.Size())
			b.ReportAllocs()
			for b.Loop() {
				for off := int64(0); off < r.Size(); {
					_, end, err := r.Block(off)
					check(err)
					off += int64(must(r.ReadAt(p[:end-off], off)))
				}
			}
		})
	}
}

func BenchmarkNewReader(b *testing.B) {
	stored := fixture("java-v2.encrypted")
	b.SetBytes(int64(len(must(open(stored, testOptions)).tail)))
	b.ReportAllocs()
	for b.Loop() {
		must(open(stored, testOptions))
	}
}
