package cache

import (
	"slices"

	"icefs/internal/base/task"
)

const (
	// maxStreams is how many sequential runs one reader tells apart: engines
	// scan several row groups of a file at once.
	maxStreams = 8
	// How far to prefetch. Locally, that only has to keep another core
	// decrypting. Over a network, it has to hide the latency.
	localWindow  = 4 << 20
	remoteWindow = 48 << 20
	// prefetchAfter is how many bytes must be read in order before prefetch starts.
	prefetchAfter = 512 << 10
	// A local reader with several streams and larger reads than this gets no
	// prefetch: it is a query engine, which keeps every core busy by itself.
	largestPrefetched = 256 << 10
	// maxMerged bounds the neighbouring blocks that are fetched as one request.
	maxMerged = 4 << 20
)

// A stream is a run of sequential reads. Its reader's lock guards it.
type stream struct {
	next     int64 // where the next read is expected
	run      int64 // bytes read so far
	largest  int64 // of the reads
	ahead    int64 // prefetch has been started up to here
	counted  bool  // in Cache.streams
	planning bool
	retired  bool
}

// noteRead starts prefetch where it is due, and reports whether the read is part of a sequential run.
func (r *Reader) noteRead(off, size int64) bool {
	if r.src.Size() <= prefetchAfter {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open.Err() != nil {
		return false
	}
	s := r.streamAt(off, size)
	advance := max(off+size-s.next, 0)
	s.next, s.run = s.next+advance, s.run+advance
	if s.run < prefetchAfter || s.run == size {
		return false
	}
	s.largest = max(s.largest, size)
	if s.largest > largestPrefetched && len(r.streams) > 1 && !r.src.Remote() {
		return true
	}
	if !s.counted {
		s.counted = true
		r.cache.mu.Lock()
		r.cache.streams++
		r.cache.mu.Unlock()
	}
	if !s.planning && r.wantsMore(s) > 0 {
		s.planning = true
		go r.prefetch(s)
	}
	return true
}

// streamAt finds the stream that a read continues, or begins a new one. The
// kernel's read-ahead requests can arrive a little out of order.
func (r *Reader) streamAt(off, size int64) *stream {
	s := &stream{next: off}
	if i := slices.IndexFunc(r.streams, func(s *stream) bool { return off >= s.next-4*size && off <= s.next+2*size }); i >= 0 {
		s = r.streams[i]
		r.streams = slices.Delete(r.streams, i, i+1)
	} else if len(r.streams) == maxStreams {
		r.retire(r.streams[0])
		r.streams = slices.Delete(r.streams, 0, 1)
	}
	r.streams = append(r.streams, s)
	return s
}

func (r *Reader) retire(s *stream) {
	s.retired = true
	if s.counted {
		r.cache.mu.Lock()
		r.cache.streams--
		r.cache.mu.Unlock()
	}
}

// wantsMore returns the stream's window if prefetch lags behind it, or else 0.
// The window is never longer than the run, so a reader that stops wastes at most as much as it has read.
func (r *Reader) wantsMore(s *stream) int64 {
	window := int64(localWindow)
	if r.src.Remote() {
		window = remoteWindow
	}
	r.cache.mu.Lock()
	window = min(window, s.run, r.cache.maxBytes/2/max(r.cache.streams, 1))
	r.cache.mu.Unlock()
	s.ahead = max(s.ahead, s.next)
	if s.retired || window < prefetchAfter || s.ahead >= min(s.next+window, r.src.Size()) {
		return 0
	}
	return window
}

// prefetch starts loads until the stream's window is full. Failures are left
// for the reader to meet when it gets there.
func (r *Reader) prefetch(s *stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() { s.planning = false }()
	for window := r.wantsMore(s); window > 0; window = r.wantsMore(s) {
		from := s.ahead
		r.mu.Unlock()
		var end int64
		err := task.Guard(func() (err error) {
			end, err = r.fetchFrom(from, min(window/8, maxMerged))
			return err
		})
		r.mu.Lock()
		if err != nil {
			s.run = 0
			return
		}
		s.ahead = end
	}
}

// fetchFrom starts one load, of the absent blocks from off on that make up about size bytes. It returns their end.
func (r *Reader) fetchFrom(off, size int64) (int64, error) {
	var starts []int64
	end := off
	for end < r.src.Size() && (len(starts) == 0 || end-starts[0] < size) {
		block, err := r.block(end)
		if err != nil {
			return 0, err
		}
		if r.cache.has(blockKey{r.id, block.start}) {
			if len(starts) == 0 {
				return block.end, nil
			}
			break
		}
		starts, end = append(starts, block.start), block.end
	}
	e, err := r.startLoad(r.open, starts, end, r.src.Remote())
	r.cache.release(e)
	return end, err
}
