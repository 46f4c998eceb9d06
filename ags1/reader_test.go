package ags1

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	testKey    = []byte("0123456789abcdef")
	testPrefix = []byte("prefix")
	errDisk    = errors.New("the disk failed")
)

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

// sealBlocks follows the specification, and shares no code with the package.
func sealBlocks(blockLength int, blocks ...[]byte) []byte {
	block, _ := aes.NewCipher(testKey)
	gcm, _ := cipher.NewGCM(block)
	out := binary.LittleEndian.AppendUint32([]byte("AGS1"), uint32(blockLength))
	for i, plain := range blocks {
		nonce := fmt.Appendf(nil, "%012d", i)
		out = gcm.Seal(append(out, nonce...), nonce, plain, binary.LittleEndian.AppendUint32(bytes.Clone(testPrefix), uint32(i)))
	}
	return out
}

func stream(blockLength int, plain []byte) []byte {
	return sealBlocks(blockLength, slices.Collect(slices.Chunk(plain, blockLength))...)
}

type readerAtFunc func(p []byte, off int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, off int64) (int, error) { return f(p, off) }

func open(t testing.TB, src io.ReaderAt, length int) *Reader {
	t.Helper()
	r, err := NewReader(src, int64(length), testKey, testPrefix)
	require.NoError(t, err)
	return r
}

func readAll(stored []byte, length int64, key, prefix []byte) ([]byte, error) {
	r, err := NewReader(bytes.NewReader(stored), length, key, prefix)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(r, 0, r.Size()))
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestJavaStreams(t *testing.T) {
	var streams []struct {
		File       string
		Key        []byte
		Prefix     []byte `json:"aad_prefix"`
		StoredSize int64  `json:"stored_size"`
		Size       int64  `json:"plaintext_size"`
		SHA256     string `json:"plaintext_sha256"`
	}
	index, err := os.ReadFile("testdata/streams.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(index, &streams))
	require.Len(t, streams, 4)
	for _, s := range streams {
		t.Run(s.File, func(t *testing.T) {
			stored, err := os.ReadFile("testdata/" + s.File)
			require.NoError(t, err)
			plain, err := readAll(stored, s.StoredSize, s.Key, s.Prefix)
			require.NoError(t, err)
			assert.Equal(t, s.SHA256, fmt.Sprintf("%x", sha256.Sum256(plain)))
			size, err := PlaintextSize(s.StoredSize)
			require.NoError(t, err)
			assert.Equal(t, s.Size, size)

			ours := write(t, plain, len(plain)+1)
			assert.Equal(t, len(stored), len(ours))
			assert.Equal(t, stored[:8], ours[:8])
		})
	}
}

func TestRandomRangesMatchTheWholeFile(t *testing.T) {
	for _, c := range []struct{ blockLength, size, reads int }{
		{1, 300, 300}, {7, 1000, 300}, {4096, 5 * 4096, 300},
		{BlockSize, 2*BlockSize + 17, 10}, {3 * BlockSize, 9*BlockSize + 1, 3},
	} {
		plain := noise(c.size)
		stored := stream(c.blockLength, plain)
		r := open(t, bytes.NewReader(append(stored, "ignored"...)), len(stored))
		require.EqualValues(t, c.size, r.Size())
		require.EqualValues(t, c.blockLength, r.BlockLength())
		var readers sync.WaitGroup
		for seed := range uint64(4) {
			readers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 1))
				position := func() int {
					n := random.IntN(c.size + 2)
					if random.IntN(2) == 0 { // at a block's edge, or beside it
						n = max(0, n-n%c.blockLength+random.IntN(3)-1)
					}
					return n
				}
				for range c.reads {
					off, buffer := position(), make([]byte, position()+2)
					p := buffer[:len(buffer)-1]
					n, err := r.ReadAt(p, int64(off))
					want := plain[min(off, c.size):min(off+len(p), c.size)]
					assert.True(t, bytes.Equal(want, p[:n]), "%+v: %d bytes at %d", c, len(p), off)
					assert.Zero(t, buffer[len(p)], "wrote past p")
					if len(want) < len(p) {
						assert.Equal(t, io.EOF, err)
					} else {
						assert.NoError(t, err)
					}
				}
			})
		}
		readers.Wait()
	}
}

func TestReaderAtContract(t *testing.T) {
	plain := noise(100)
	stored := stream(16, plain)
	r := open(t, bytes.NewReader(stored), len(stored))
	require.NoError(t, iotest.TestReader(io.NewSectionReader(r, 0, r.Size()), plain))
	for _, off := range []int64{0, 100, math.MaxInt64} {
		n, err := r.ReadAt(nil, off)
		assert.Zero(t, n)
		assert.NoError(t, err, "a zero-length read at %d", off)
	}
	_, err := r.ReadAt(make([]byte, 9), math.MaxInt64)
	assert.Equal(t, io.EOF, err)
	_, err = r.ReadAt(make([]byte, 9), -1)
	assert.ErrorContains(t, err, "negative")
}

// Each case names its check's own words, so that it cannot pass on another's.
func TestBadStreams(t *testing.T) {
	good := stream(BlockSize, noise(100))
	small := stream(10, noise(30))
	flip := func(b []byte, at int) []byte { b = bytes.Clone(b); b[at] ^= 1; return b }
	relabel := func(b []byte, n int) []byte { return append(sealBlocks(n), b[8:]...) }
	for name, c := range map[string]struct {
		stored []byte
		length int64
		is     error
		says   string
	}{
		"magic":                {flip(good, 0), 136, ErrCorrupt, "does not begin"},
		"no bytes":             {nil, 136, ErrTruncated, "inside the header"},
		"half a header":        {good[:6], 136, ErrTruncated, "inside the header"},
		"block length 0":       {relabel(good, 0), 136, ErrCorrupt, "not between"},
		"block length huge":    {relabel(good, 64<<20+1), 136, ErrCorrupt, "not between"},
		"negative length":      {good, math.MinInt64, ErrTruncated, "no room for the header"},
		"length inside a tag":  {good, 35, ErrTruncated, "no room for its nonce"},
		"length overflows":     {good, math.MaxInt64, ErrCorrupt, "more blocks"},
		"length too short":     {good, 135, ErrCorrupt, "block 0, at stored offset 8, fails"},
		"header alone":         {good[:8], 36, ErrTruncated, "block 0, at stored offset 8, is cut"},
		"last block dropped":   {small[:84], 122, ErrTruncated, "block 2, at stored offset 84, is cut"},
		"nonce":                {flip(good, 8), 136, ErrCorrupt, "block 0"},
		"ciphertext":           {flip(small, 60), 122, ErrCorrupt, "block 1, at stored offset 46"},
		"tag":                  {flip(good, 135), 136, ErrCorrupt, "block 0"},
		"blocks swapped":       {slices.Concat(small[:46], small[84:], small[46:84]), 122, ErrCorrupt, "block 1"},
		"empty file":           {flip(sealBlocks(BlockSize, nil), 35), 36, ErrCorrupt, "block 0"},
		"trailing empty block": {flip(sealBlocks(2, []byte("ab"), nil), 65), 66, ErrCorrupt, "block 1"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := readAll(c.stored, c.length, testKey, testPrefix)
			require.ErrorIs(t, err, c.is)
			assert.ErrorContains(t, err, c.says)
			assert.NotEqual(t, errors.Is(err, ErrCorrupt), errors.Is(err, ErrTruncated))
		})
	}
	_, err := readAll(good, 136, []byte("fedcba9876543210"), testPrefix)
	assert.ErrorIs(t, err, ErrCorrupt)
	_, err = readAll(good, 136, testKey, nil)
	assert.ErrorIs(t, err, ErrCorrupt)
	_, err = readAll(good, 136, testKey[:15], testPrefix)
	assert.ErrorContains(t, err, "16, 24 or 32")
}

func TestFormsThatJavaDoesNotWrite(t *testing.T) {
	for want, stored := range map[string][]byte{
		"":    sealBlocks(BlockSize),
		"ab":  sealBlocks(2, []byte("ab"), nil),
		"big": sealBlocks(64<<20, []byte("big")),
	} {
		plain, err := readAll(stored, int64(len(stored)), testKey, testPrefix)
		require.NoError(t, err)
		assert.Equal(t, want, string(plain))
	}
}

func TestAlteredBlockLengthNeverChangesTheSize(t *testing.T) {
	stored := stream(50, noise(170))
	for blockLength := range 400 {
		binary.LittleEndian.PutUint32(stored[4:], uint32(blockLength))
		_, err := NewReader(bytes.NewReader(stored), int64(len(stored)), testKey, testPrefix)
		assert.Equal(t, blockLength == 50, err == nil, "block length %d: %v", blockLength, err)
	}
	binary.LittleEndian.PutUint32(stored[4:], BlockSize)
	_, err := open(t, bytes.NewReader(stored), len(stored)).ReadAt(make([]byte, 1), 0)
	assert.ErrorIs(t, err, ErrCorrupt)
}

func TestClaimedLengthsAllocateNothingLarge(t *testing.T) {
	stored := sealBlocks(64<<20, []byte("small"))
	allocated := allocatedBy(func() {
		_, err := readAll(stored, int64(len(stored)), testKey, testPrefix)
		assert.NoError(t, err)
		_, err = readAll(stored, 1<<40, testKey, testPrefix)
		assert.ErrorIs(t, err, ErrTruncated)
	})
	assert.Less(t, allocated, uint64(BlockSize))
}

func TestDamageStaysInItsBlock(t *testing.T) {
	plain := noise(4 * BlockSize)
	stored := stream(BlockSize, plain)
	stored[100] ^= 1
	r := open(t, bytes.NewReader(stored[:len(stored)-1]), len(stored))
	p := make([]byte, 3*BlockSize)
	n, err := r.ReadAt(p, 0)
	assert.Zero(t, n)
	assert.ErrorIs(t, err, ErrCorrupt)
	assert.False(t, bytes.Contains(p, plain[1000:1032]), "unauthenticated plaintext was left in p")
	n, err = r.ReadAt(p, BlockSize)
	assert.ErrorIs(t, err, ErrTruncated)
	assert.True(t, bytes.Equal(plain[BlockSize:3*BlockSize], p[:n]))
}

func TestSourceFailuresAreNotDamage(t *testing.T) {
	stored := stream(BlockSize, noise(100))
	for failure, want := range map[error]error{
		errDisk:                           errDisk,
		io.ErrUnexpectedEOF:               io.ErrUnexpectedEOF,
		nil:                               io.ErrNoProgress,
		fmt.Errorf("hung up: %w", io.EOF): nil,
	} {
		failing := false
		src := readerAtFunc(func(p []byte, off int64) (int, error) {
			if failing {
				return copy(p[:len(p)/2], stored[off:]), failure
			}
			return copy(p, stored[off:]), io.EOF // allowed after a full read
		})
		r := open(t, src, len(stored))
		failing = true
		_, readErr := r.ReadAt(make([]byte, 10), 0)
		_, openErr := NewReader(src, int64(len(stored)), testKey, testPrefix)
		for _, err := range []error{readErr, openErr} {
			require.Error(t, err)
			if want != nil {
				assert.ErrorIs(t, err, want)
			}
			for _, not := range []error{ErrCorrupt, ErrTruncated, io.EOF} {
				assert.NotErrorIs(t, err, not)
			}
		}
		failing = false
		_, err := r.ReadAt(make([]byte, 10), 0)
		assert.NoError(t, err, "the failure was remembered")
	}
}

func TestReadersDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stored := stream(10, noise(30))
		release := make(chan struct{})
		r := open(t, readerAtFunc(func(p []byte, off int64) (int, error) {
			if off == 46 {
				<-release
			}
			return copy(p, stored[off:]), nil
		}), len(stored))
		go func() { _, _ = r.ReadAt(make([]byte, 1), 10) }()
		synctest.Wait()
		_, err := r.ReadAt(make([]byte, 1), 20) // a lock would hang here
		assert.NoError(t, err)
		close(release)
	})
}

func TestSourceReads(t *testing.T) {
	plain := noise(10 * BlockSize)
	stored := stream(BlockSize, plain)
	var sizes []int
	r := open(t, readerAtFunc(func(p []byte, off int64) (int, error) {
		sizes = append(sizes, len(p))
		return copy(p, stored[off:]), nil
	}), len(stored))
	blocksFetched := func(off, length, step int) (blocks []int) {
		sizes = nil
		p := make([]byte, step)
		for at := off; at < off+length; at += step {
			_, err := r.ReadAt(p, int64(at))
			require.NoError(t, err)
			require.True(t, bytes.Equal(plain[at:at+step], p))
		}
		for _, size := range sizes {
			blocks = append(blocks, size/(BlockSize+28))
		}
		return blocks
	}
	assert.Equal(t, []int{8, 2}, blocksFetched(0, len(plain), len(plain)))
	assert.Nil(t, r.kept.Load(), "whole blocks are not kept")
	assert.Equal(t, []int{4}, blocksFetched(5, 3*BlockSize, 3*BlockSize))
	assert.Equal(t, []int{1, 1}, blocksFetched(0, 2_000_000, 4000), "small reads fetch each block once")
}

func TestWholeBlocksDoNotAllocate(t *testing.T) {
	stored := stream(1024, noise(4096))
	r, p := open(t, bytes.NewReader(stored), len(stored)), make([]byte, 2048)
	// The average rounds down, which forgives the buffers that a pool drops under -race.
	assert.Zero(t, testing.AllocsPerRun(1000, func() { _, _ = r.ReadAt(p, 1024) }))
}

func FuzzReader(f *testing.F) {
	plain := noise(50)
	for _, stored := range [][]byte{stream(16, plain), stream(BlockSize, plain), sealBlocks(BlockSize, nil)} {
		f.Add(stored, int64(len(stored)), int64(3), uint8(40))
	}
	f.Fuzz(func(t *testing.T, stored []byte, length, off int64, size uint8) {
		r, err := NewReader(bytes.NewReader(stored), length, testKey, testPrefix)
		if err != nil {
			require.True(t, errors.Is(err, ErrCorrupt) || errors.Is(err, ErrTruncated), err)
			return
		}
		p := make([]byte, size)
		n, err := r.ReadAt(p, off)
		require.True(t, n == len(p) || err != nil)
		if n > 0 {
			require.Equal(t, plain[off:off+int64(n)], p[:n])
		}
	})
}

func BenchmarkReadAt(b *testing.B) {
	stored := stream(BlockSize, noise(16*BlockSize))
	for _, size := range []int{4096, BlockSize} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			r, p := open(b, bytes.NewReader(stored), len(stored)), make([]byte, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for off := int64(0); b.Loop(); off = (off + int64(size)) % r.Size() {
				if _, err := r.ReadAt(p, off); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
