package verify

import (
	"bytes"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/testkit/testlake"
)

func TestEachFileOfAFlawedFormIsReported(t *testing.T) {
	s := newSmallTable(t)
	otherCodec := bytes.ReplaceAll(s.data, []byte("\x05score\x15\x00"), []byte("\x05score\x15\x06"))
	s.others = [][]byte{s.data, otherCodec, s.data, otherCodec}
	assert.Len(t, errorsIn(t, s.write(t), Options{}), 2)

	s.others, s.scoreType = [][]byte{s.data, s.data}, "string"
	assert.Len(t, errorsIn(t, s.write(t), Options{}), 3)
}

func TestNotEveryDataFileIsOpenedTwice(t *testing.T) {
	var mu sync.Mutex
	opens, names := map[<-chan struct{}]bool{}, map[string]bool{}
	count := func(name string, _ int64, _ int, closed <-chan struct{}) error {
		mu.Lock()
		defer mu.Unlock()
		opens[closed], names[name] = true, true
		return nil
	}
	findingsOf(t, openTable(t, testlake.Load(t, "parquet_basic"), count), Options{})
	assert.Greater(t, len(names), 1)
	assert.Less(t, len(opens), 2*len(names))
}
