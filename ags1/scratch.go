package ags1

import (
	"math/bits"
	"sync"
)

// scratchPools holds buffers for ciphertext by size class, so that a small
// file never takes a large buffer.
var scratchPools [bits.UintSize]sync.Pool

type scratch struct {
	bytes []byte
	class int
}

// getScratch returns at least n bytes. Each class is a little over a power of
// two, because a run of whole blocks is too.
func getScratch(n int) *scratch {
	class := 12
	for classSize(class) < n {
		class++
	}
	if s, ok := scratchPools[class].Get().(*scratch); ok {
		return s
	}
	return &scratch{make([]byte, classSize(class)), class}
}

func classSize(class int) int { return 1<<class + 1<<(class-6) }

func (s *scratch) release() { scratchPools[s.class].Put(s) }
