package metaindex

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPathsWithTheSameHashStayApart(t *testing.T) {
	var pair []string
	for seen, i := map[uint32]string{}, 0; pair == nil; i++ { // about 80,000 paths give a collision
		path := fmt.Sprint("data/", i)
		if other, found := seen[hashOf(path)]; found {
			pair = []string{other, path}
		}
		seen[hashOf(path)] = path
	}
	s := newNodes()
	for _, path := range pair {
		require.Equal(t, noNode, s.find(path))
		_, added := s.findOrAdd(&entry{path: path, location: "s3://b/" + path, keyMetadata: "key of " + path}, noNode, nil)
		require.True(t, added)
	}
	for _, path := range pair {
		require.Equal(t, "key of "+path, s.file(s.find(path)).KeyMetadata)
	}
}

func TestSortingByPath(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 0)), newNodes()
	var want []string
	for range 2_001 {
		path := fmt.Sprint(random.Uint64())
		s.findOrAdd(&entry{path: path, location: "elsewhere"}, 1, nil)
		want = append(want, path)
	}
	slices.Sort(want)
	require.True(t, slices.Equal(want, paths(s.files(s.sorted()))))
}
