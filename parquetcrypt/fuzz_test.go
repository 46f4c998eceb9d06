package parquetcrypt

import (
	"bytes"
	"errors"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
)

// exercise checks that a file either fails cleanly or reads the same whole and by blocks.
func exercise(t *testing.T, stored []byte) {
	sound := func(err error) bool {
		if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrUnsupported) {
			t.Fatalf("unexpected kind of error: %v", err)
		}
		return err == nil
	}
	must(IsEncrypted(bytes.NewReader(stored), int64(len(stored))))
	r, err := open(stored, ctrOptions)
	if !sound(err) {
		return
	}
	whole := dirty(r.Size())
	good, readErr := r.ReadAt(whole, 0)
	if _, err := r.Verify(); sound(err) != sound(readErr) {
		t.Fatalf("Verify: %v; ReadAt: %v", err, readErr)
	}
	blocksOf(t, r)
	for off, step := 0, 1+len(stored)/16; off < len(stored); off += step {
		p := dirty(int64(min(step, len(stored)-off)))
		n, err := r.ReadAt(p, int64(off))
		sound(err)
		if n = min(n, good-off); n > 0 && !bytes.Equal(p[:n], whole[off:off+n]) {
			t.Fatalf("the range at %d differs from the whole read", off)
		}
	}
}

func smallFile(opts ...parquet.EncryptOption) []byte {
	return write(40, encryption(testKey, opts...), parquet.WithPageIndexEnabled(true),
		parquet.WithBatchSize(10), parquet.WithDataPageSize(64))
}

func FuzzReader(f *testing.F) {
	f.Add(fixture("java-zero.encrypted"))
	f.Add(fixture("arrow-cpp-zero.encrypted"))
	f.Add(smallFile())
	f.Add(smallFile(parquet.WithPlaintextFooter()))
	f.Add(smallFile(parquet.WithAlg(parquet.AesCtr)))
	f.Fuzz(exercise)
}

// FuzzAuthenticated reaches what lies behind the tags, by sealing its input as
// the footer, the first page header and the first offset index.
func FuzzAuthenticated(f *testing.F) {
	file := takeApart(smallFile())
	chunk, index := file.firstRegion(regionChunk), file.firstRegion(regionOffsetIndex)
	plainAt := func(g *region, t moduleType) []byte {
		module := file.data[g.start:]
		return must(file.cipher.open(nil, module[:moduleSize(module)], file.cipher.appendAAD(nil, g.module(t))))
	}
	f.Add(file.footer, plainAt(chunk, moduleDataHeader), plainAt(index, moduleOffsetIndex))
	f.Fuzz(func(t *testing.T, footer, header, locations []byte) {
		stored := file.withFooter(footer)
		copy(stored[chunk.start:chunk.end], file.seal(chunk.module(moduleDataHeader), header))
		copy(stored[index.start:index.end], file.seal(index.module(moduleOffsetIndex), locations))
		exercise(t, stored)
	})
}
