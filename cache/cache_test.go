package cache_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"icefs/cache"
	"icefs/internal/base/fault"
)

const kib, mib = 1 << 10, 1 << 20

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type span struct{ start, end int64 }

// A source records its reads. before can delay or fail each one.
type source struct {
	data      []byte
	blockSize int64
	remote    bool
	before    func(span) error

	mu    sync.Mutex
	reads []span
}

func newSource(seed byte, size, blockSize int64, remote bool) *source {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return &source{data: data, blockSize: blockSize, remote: remote}
}

func (s *source) Size() int64  { return int64(len(s.data)) }
func (s *source) Remote() bool { return s.remote }

func (s *source) Block(off int64) (start, end int64, err error) {
	start = off - off%s.blockSize
	return start, min(start+s.blockSize, s.Size()), nil
}

func (s *source) ReadAt(p []byte, off int64) (int, error) {
	asked := span{off, off + int64(len(p))}
	s.mu.Lock()
	s.reads = append(s.reads, asked)
	s.mu.Unlock()
	if s.before != nil {
		if err := s.before(asked); err != nil {
			return 0, err
		}
	}
	return copy(p, s.data[off:]), nil
}

func (s *source) seen() []span {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.reads)
}

func (s *source) fetched() (total int64) {
	for _, read := range s.seen() {
		total += read.end - read.start
	}
	return total
}

// check reads a range, and fails unless it gets the source's bytes.
func (s *source) check(ctx context.Context, r *cache.Reader, off, size int64) error {
	p := make([]byte, size)
	n, err := r.ReadAt(ctx, p, off)
	if !bytes.Equal(p[:n], s.data[off:off+int64(n)]) || err == nil && n != len(p) {
		return fmt.Errorf("wrong bytes in the %d read at %d", n, off)
	}
	return err
}

func open(t *testing.T, c *cache.Cache, id string, src cache.Source) *cache.Reader {
	r := c.NewReader(id, src)
	t.Cleanup(r.Close)
	return r
}

func localAndRemote(t *testing.T, test func(t *testing.T, remote bool)) {
	for _, remote := range []bool{false, true} {
		t.Run(fmt.Sprint("remote=", remote), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, remote) })
		})
	}
}

func TestReadAtEdges(t *testing.T) {
	src := newSource(1, 100, 16, false)
	r := open(t, cache.New(mib), "f", src)
	for _, c := range []struct {
		off, size, n int
		err          error
	}{{0, 100, 100, nil}, {15, 2, 2, nil}, {90, 20, 10, io.EOF}, {100, 1, 0, io.EOF}, {1000, 1, 0, io.EOF}, {100, 0, 0, nil}} {
		p := make([]byte, c.size)
		n, err := r.ReadAt(t.Context(), p, int64(c.off))
		assert.Equal(t, c.err, err, c)
		assert.Equal(t, src.data[min(c.off, 100):][:c.n], p[:n], c)
	}
	_, err := r.ReadAt(t.Context(), make([]byte, 1), -1)
	assert.ErrorContains(t, err, "negative")
}

func TestConcurrentReadersShareOneLoadAndBlockNobodyElse(t *testing.T) {
	localAndRemote(t, func(t *testing.T, remote bool) {
		c, src, gate := cache.New(mib), newSource(1, 8*kib, 4*kib, remote), make(chan struct{})
		src.before = func(s span) error {
			if s.start == 0 {
				<-gate
			}
			return nil
		}
		var readers sync.WaitGroup
		r := open(t, c, "f", src)
		for i := range int64(16) {
			reader := []*cache.Reader{r, open(t, c, "f", src)}[i%2]
			readers.Go(func() { assert.NoError(t, src.check(t.Context(), reader, i*100, 100)) })
		}
		synctest.Wait()
		assert.NoError(t, src.check(t.Context(), r, 4*kib, 100), "while the first block is loading")
		close(gate)
		readers.Wait()
		assert.Equal(t, []span{{0, 4 * kib}, {4 * kib, 8 * kib}}, src.seen())
	})
}

func TestEvictsTheLeastRecentlyUsed(t *testing.T) {
	c, src := cache.New(200*kib), newSource(1, 256*kib, 64*kib, false)
	r := open(t, c, "f", src)
	for i, step := range []struct{ block, loads int64 }{{0, 1}, {1, 2}, {2, 3}, {0, 3}, {3, 4}, {0, 4}, {2, 4}, {1, 5}} {
		require.NoError(t, src.check(t.Context(), r, step.block*64*kib, 1))
		assert.Len(t, src.seen(), int(step.loads), "step %d", i)
		assert.LessOrEqual(t, c.Stats().Bytes, int64(200*kib))
	}
}

func TestFailuresAreNotRemembered(t *testing.T) {
	for name, fail := range map[string]func() error{
		"time-out":  func() error { return context.DeadlineExceeded },
		"damage":    func() error { return fault.New(fault.Corrupt, "bad tag") },
		"early end": func() error { return io.EOF },
		"panic":     func() error { panic("bad library") },
	} {
		t.Run(name, func(t *testing.T) {
			localAndRemote(t, func(t *testing.T, remote bool) {
				c, src := cache.New(mib), newSource(1, kib, kib, remote)
				r := open(t, c, "f", src)
				src.before = func(span) error { return fail() }
				err := src.check(t.Context(), r, 0, 10)
				require.Error(t, err)
				assert.NotErrorIs(t, err, io.EOF)
				assert.Equal(t, name == "damage", fault.Of(err) == fault.Corrupt)
				assert.Zero(t, c.Stats().Bytes)
				src.before = nil
				assert.NoError(t, src.check(t.Context(), r, 0, 10))
			})
		})
	}
}

func TestCancellingOneWaiterSparesTheOthers(t *testing.T) {
	for cancelled, name := range []string{"the one that began the load", "a later one"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				src, gate := newSource(1, kib, kib, true), make(chan struct{})
				src.before = func(span) error { <-gate; return nil }
				r := open(t, cache.New(mib), "f", src)
				contexts := []context.Context{t.Context(), t.Context()}
				ctx, cancel := context.WithCancel(t.Context())
				contexts[cancelled] = ctx
				results := make(chan error)
				for _, ctx := range contexts {
					go func() { results <- src.check(ctx, r, 0, 10) }()
					synctest.Wait()
				}
				cancel()
				assert.ErrorIs(t, <-results, context.Canceled)
				close(gate)
				assert.NoError(t, <-results)
				assert.Len(t, src.seen(), 1)
			})
		})
	}
}

func TestPrefetchLeadsByNoMoreThanTheRun(t *testing.T) {
	localAndRemote(t, func(t *testing.T, remote bool) {
		const size, block, step = 16 * mib, 64 * kib, 128 * kib
		src := newSource(1, size, block, remote)
		r := open(t, cache.New(256*mib), "f", src)
		for run := int64(step); run <= size; run += step {
			require.NoError(t, src.check(t.Context(), r, run-step, step))
			synctest.Wait()
			lead := src.fetched() - run
			require.LessOrEqual(t, lead, run+run/4+block, "the last load may reach over the window")
			if run >= 2*mib && run < size {
				require.Positive(t, lead, "after %d bytes", run)
			}
		}
		assert.EqualValues(t, size, src.fetched(), "each byte is fetched once")
		if remote {
			assert.Less(t, len(src.seen()), size/block/3, "neighbours are fetched together")
		}
	})
}

func TestLargeLocalReadsGetPrefetchUnlessTheyAreAnEngines(t *testing.T) {
	for _, engine := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			src := newSource(1, 12*mib, mib, false)
			r := open(t, cache.New(256*mib), "f", src)
			if engine {
				require.NoError(t, src.check(t.Context(), r, 12*mib-8, 8)) // the footer
			}
			before := src.fetched()
			for off := range int64(3) {
				require.NoError(t, src.check(t.Context(), r, off*mib, mib))
			}
			synctest.Wait()
			assert.Equal(t, !engine, src.fetched()-before > 3*mib)
		})
	}
}

func TestScatteredReadsGetNoPrefetch(t *testing.T) {
	localAndRemote(t, func(t *testing.T, remote bool) {
		src := newSource(1, 4*mib, 64*kib, remote)
		r := open(t, cache.New(256*mib), "f", src)
		for i := range int64(16) {
			require.NoError(t, src.check(t.Context(), r, i*7%16*256*kib, 4*kib))
		}
		synctest.Wait()
		assert.EqualValues(t, 16*64*kib, src.fetched())
	})
}

func TestDamageCostsOnlyTheRangeThatHoldsIt(t *testing.T) {
	localAndRemote(t, func(t *testing.T, remote bool) {
		const bad, step = 3*mib + 100*kib, 16 * kib
		src := newSource(1, 4*mib, 64*kib, remote)
		src.before = func(s span) error {
			if s.start <= bad && bad < s.end {
				return fault.New(fault.Corrupt, "bad page")
			}
			return nil
		}
		r := open(t, cache.New(256*mib), "f", src)
		for off := int64(0); off < src.Size(); off += step {
			want := fault.OK
			if off == bad/step*step {
				want = fault.Corrupt
			}
			require.Equal(t, want, fault.Of(src.check(t.Context(), r, off, step)), "at %d", off)
		}
		synctest.Wait()
	})
}

type misplaced struct{ *source }

func (misplaced) Block(off int64) (start, end int64, err error) { return off, off, nil }

func TestRefusesABlockThatMissesTheOffset(t *testing.T) {
	src := newSource(1, kib, kib, false)
	assert.ErrorContains(t, src.check(t.Context(), open(t, cache.New(mib), "f", misplaced{src}), 0, 1), "does not contain")
}

// Small caches evict at nearly every load, so a buffer that is reused too early shows as wrong bytes.
func TestRandomConcurrentReads(t *testing.T) {
	for _, limit := range []int64{100 * kib, 3 * mib} {
		localAndRemote(t, func(t *testing.T, remote bool) {
			c, flaky := cache.New(limit), errors.New("flaky")
			sources := []*source{newSource(1, 3*mib+17, 32*kib, remote), newSource(2, 3*mib, 32*kib, remote)}
			sources[1].before = func(s span) error {
				if len(sources[1].seen())%50 == 0 {
					return flaky
				}
				return nil
			}
			var readers sync.WaitGroup
			for seed := range uint64(8) {
				readers.Go(func() {
					random, src := rand.New(rand.NewPCG(seed, 0)), sources[seed%2]
					r := c.NewReader(fmt.Sprint(seed%2), src)
					defer r.Close()
					var off int64
					for range 200 {
						if off == src.Size() || random.IntN(30) == 0 {
							off = random.Int64N(src.Size())
						}
						size := min(1+random.Int64N(100*kib), src.Size()-off)
						if err := src.check(t.Context(), r, off, size); !errors.Is(err, flaky) {
							assert.NoError(t, err, "seed %d", seed)
						}
						assert.LessOrEqual(t, c.Stats().Bytes, limit)
						off += size
					}
				})
			}
			readers.Wait()
			synctest.Wait()
		})
	}
}
