package envelope

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/ags1"
	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/testkit/testlake"
	"icefs/keymeta"
)

type object struct {
	data    []byte
	size    int64
	failure error
	closed  bool
}

func stored(data []byte) *object { return &object{data: data, size: int64(len(data))} }

func (o *object) Info() store.Info { return store.Info{Size: o.size} }
func (o *object) Detach()          {}
func (o *object) Remote() bool     { return false }
func (o *object) Close() error     { o.closed = true; return nil }

func (o *object) ReadAt(p []byte, off int64) (int, error) {
	if o.failure != nil {
		return 0, o.failure
	}
	return bytes.NewReader(o.data).ReadAt(p, off)
}

var testKey = keymeta.Metadata{Key: []byte("0123456789abcdef"), AADPrefix: []byte("prefix")}

func spec(key keymeta.Metadata, trusted, recorded int) Spec {
	key.FileLength = int64(trusted)
	return Spec{Key: &key, RecordedSize: int64(recorded)}
}

func seal(t *testing.T, plain []byte) []byte {
	var out bytes.Buffer
	w, err := ags1.NewWriter(&out, testKey.Key, testKey.AADPrefix)
	require.NoError(t, err)
	_, err = w.Write(plain)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.Bytes()
}

func readAll(t *testing.T, o *object, s Spec) ([]byte, error) {
	f, err := Open(o, s)
	assert.Equal(t, err != nil, o.closed, "the object is closed on failure only")
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	_, err = io.Copy(&out, f.Stream())
	return out.Bytes(), err
}

func plainParquet(t *testing.T) []byte {
	table := testlake.Load(t, "plain")
	files := table.Live("data")
	return testlake.ReadFile(t, table.Stored(files[slices.IndexFunc(files, func(f testlake.File) bool { return f.Format == "parquet" })].Location))
}

func TestAGS1Lengths(t *testing.T) {
	plain := bytes.Repeat([]byte("plain"), ags1.BlockSize/4)
	file, empty, parquet := seal(t, plain), seal(t, nil), plainParquet(t)
	n, oneBlock := len(file), 8+28+ags1.BlockSize
	forgedEmpty := slices.Clone(empty)
	forgedEmpty[20] ^= 1
	for name, c := range map[string]struct {
		data              []byte
		trusted, recorded int
		want              fault.Status
		plain             []byte
	}{
		"trusted length":                 {file, n, 0, fault.OK, plain},
		"it outranks the recorded size":  {file, n, n + 9, fault.OK, plain},
		"trailing bytes":                 {append(file[:n:n], "junk"...), n, 0, fault.OK, plain},
		"no length":                      {file, 0, 0, fault.OK, plain},
		"the plaintext size is recorded": {file, 0, len(plain), fault.OK, plain},
		"a block dropped":                {file[:oneBlock], n, 0, fault.Truncated, plain[:ags1.BlockSize]},
		"shorter than recorded":          {file[:oneBlock], 0, n, fault.Truncated, plain[:ags1.BlockSize]},
		"cut inside the magic":           {file[:2], n, 0, fault.Truncated, nil},
		"empty":                          {empty, len(empty), 0, fault.OK, nil},
		"forged empty":                   {forgedEmpty, len(empty), 0, fault.Corrupt, nil},
		"a header, as trusted":           {file[:8], 8, 0, fault.OK, nil},
		"a header, with no length":       {file[:8], 0, 0, fault.Truncated, nil},
		"plaintext swapped in":           {plain, n, 0, fault.Corrupt, nil},
		"plain Parquet swapped in":       {parquet, len(parquet), 0, fault.Corrupt, nil},
		"shorter plain Parquet":          {parquet, 0, len(parquet) + 500, fault.Corrupt, nil},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readAll(t, stored(c.data), spec(testKey, c.trusted, c.recorded))
			assert.Equal(t, c.want, fault.Of(err), err)
			assert.True(t, bytes.Equal(c.plain, got), "got %d bytes", len(got))
		})
	}
}

func TestParquetInsideAGS1(t *testing.T) {
	plain := plainParquet(t)
	file := seal(t, plain)
	s := spec(testKey, len(file), len(file))
	kind, size := s.Infer(int64(len(file)))
	assert.Equal(t, []any{AGS1, int64(len(plain))}, []any{kind, size})
	s.IsParquet = true
	kind, size = s.Infer(int64(len(file)))
	assert.Equal(t, []any{Parquet, int64(len(file))}, []any{kind, size})

	f, err := Open(stored(file), s)
	require.NoError(t, err)
	assert.Equal(t, []any{AGS1, int64(len(plain))}, []any{f.Kind, f.Size()})
	assert.NoError(t, iotest.TestReader(f.Stream(), plain))
}

func TestEOFOnlyAtSize(t *testing.T) {
	plain := bytes.Repeat([]byte("x"), 2*smallFile)
	for kind, o := range map[Kind]*object{None: stored(plain), AGS1: stored(seal(t, plain))} {
		var s Spec
		if kind == AGS1 {
			s = spec(testKey, len(o.data), 0)
		}
		f, err := Open(o, s)
		require.NoError(t, err)
		for _, c := range []struct {
			fromEnd, size, n int
			err              error
		}{{-4, 4, 4, nil}, {-4, 5, 4, io.EOF}, {0, 1, 0, io.EOF}, {9, 1, 0, io.EOF}, {0, 0, 0, nil}} {
			n, err := f.ReadAt(make([]byte, c.size), int64(len(plain)+c.fromEnd))
			assert.Equal(t, []any{c.n, c.err}, []any{n, err}, "%s %v", kind, c)
		}

		f, err = Open(o, s) // anew, so that no block is remembered
		require.NoError(t, err)
		o.data = o.data[:100]
		_, err = f.ReadAt(make([]byte, 200), 0)
		assert.Equal(t, fault.Truncated, fault.Of(err), "a file that shrinks while open")
		assert.NotErrorIs(t, err, io.EOF)

		o.failure = syscall.EIO
		_, err = f.ReadAt(make([]byte, 200), 0)
		assert.Equal(t, fault.Unreadable, fault.Of(err))
		_, err = readAll(t, o, s)
		assert.Equal(t, fault.Unreadable, fault.Of(err))
	}
}

func TestSniff(t *testing.T) {
	for _, name := range []string{"plain", "parquet_basic", "parquet_in_ags1"} {
		table := testlake.Load(t, name)
		for _, file := range table.Files {
			kind, err := Sniff(stored(testlake.ReadFile(t, table.Stored(file.Location))))
			assert.NoError(t, err)
			assert.EqualValues(t, file.Envelope, kind, file.Location)
		}
	}
	hugeFooter := string(binary.LittleEndian.AppendUint32([]byte("PAR1"), 1<<31)) + "PAR1"
	for _, data := range []string{"", "AGS", "PAR1", "PAR1 begins this note", hugeFooter} {
		kind, err := Sniff(stored([]byte(data)))
		assert.NoError(t, err, data)
		assert.Equal(t, None, kind, data)
	}
}

func TestParquetLengths(t *testing.T) {
	key := keymeta.Metadata{Key: []byte("0123456789012345"), AADPrefix: []byte("icefs-aad-prefix")}
	file := testlake.ReadFile(t, "../../../parquetcrypt/testdata/java-v2.encrypted")
	n := len(file)
	longer := append(file[:n:n], "junk"...)
	for name, c := range map[string]struct {
		data []byte
		spec Spec
		want fault.Status
	}{
		"no length":                  {file, spec(key, 0, 0), fault.OK},
		"trailing bytes":             {longer, spec(key, n, 0), fault.OK},
		"longer than recorded":       {longer, spec(key, 0, n), fault.OK},
		"the recorded size is small": {file, spec(key, 0, n-9), fault.OK},
		"the recorded size is large": {file, spec(key, 0, n+9), fault.OK},
		"shorter than trusted":       {file, spec(key, n+9, 0), fault.Truncated},
		"cut":                        {file[:n-9], spec(key, 0, n), fault.Truncated},
		"wrong key":                  {file, spec(testKey, n, 0), fault.Corrupt},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readAll(t, stored(c.data), c.spec)
			require.Equal(t, c.want, fault.Of(err), err)
			if err == nil {
				require.Len(t, got, n)
				assert.Equal(t, "PAR1", string(got[n-4:]))
			}
		})
	}
}
