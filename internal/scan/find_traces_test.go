package scan

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/manifest"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
	"icefs/metaindex"
)

func allHits(t *testing.T, tb *table.Table, r filter.Request) (hits []Hit) {
	t.Helper()
	search := Search{Request: r, OnLoss: func(l *Loss) { t.Error(l) }, OnOrphan: func(path string) { t.Error(path) }}
	search.OnHit = func(h Hit) error {
		hits = append(hits, h)
		return nil
	}
	require.NoError(t, Find(t.Context(), tb, search))
	return hits
}

// traces describes each hit as its kind and path, and the value if that is cut.
func traces(t *testing.T, tb *table.Table, where ...string) (found []string) {
	t.Helper()
	for _, h := range allHits(t, tb, filter.Request{Where: where}) {
		trace := string(h.Kind) + " " + h.Path
		if h.Cut {
			trace += " " + string(h.Value)
		}
		found = append(found, trace)
	}
	return found
}

func TestFindShowsBoundsThatAreCut(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ lower, upper, mode, sought, shown string }{
		{"ada.lovelace@exa", "z", "", "ada.lovelace@example.org", "ada.lovelace@exa"},
		{"a", "ada.lovelace@exb", "", "ada.lovelace@example.org", "ada.lovelace@exb"},
		{"a", "ada.lovelace@exa", "", "ada.lovelace@example.org", "ada.lovelace@exa"},
		{"a", "ада.лавлейс@приН", "", "ада.лавлейс@приМер", "ада.лавлейс@приН"},
		{"ада.лавл", "я", "", "ада.лавлейс@пример", "ада.лавл"},
		{"a", "ada/", "Truncate(4)", "ada.lovelace", "ada/"},
		{"ann", "ano", "", "anna", ""},
		{"a", "customer-0000043", "", "customer-0000042", ""},
		{"a", "ada.lovelace@exc", "", "ada.lovelace@example.org", ""},
	} {
		s := newSynthetic(t, []string{idAndWord})
		s.metadata["properties"] = object{"write.metadata.metrics.column.word": c.mode}
		data := s.words(`[{"id":1,"word":"other"}]`)
		data.bounds = [2]map[int][]byte{{2: []byte(c.lower)}, {2: []byte(c.upper)}}
		s.add(0, nil, data)
		s.commit()
		var want []string
		if c.shown != "" {
			want = []string{`bound metadata/2-m0.avro "` + c.shown + `"`}
		}
		assert.Equal(t, want, traces(t, s.open(), "word="+c.sought), c)
	}
}

func TestFindShowsTruncatedPartitionsWhereverTheyAreNamed(t *testing.T) {
	t.Parallel()
	s := newSynthetic(t, []string{idAndWord}, `{"name":"w","source-id":2,"transform":"truncate[5]"}`)
	data := s.words(`[{"id":1,"word":"other"}]`)
	data.partition = []any{"são p"}
	s.add(1, []manifest.Summary{{Lower: []byte("são p"), Upper: []byte("são p")}}, data)
	s.commit()
	s.snapshots[0]["summary"] = object{"operation": "append", "partitions.w=s%C3%A3o+p": "added-records=1", "partitions.w=s": ""}
	s.open()
	for _, folder := range []string{"data/w=s%C3%A3o+p/day=1", "data/w=s"} {
		require.NoError(t, os.MkdirAll(filepath.Join(s.dir, folder), 0o755))
	}
	assert.ElementsMatch(t, []string{
		`partition metadata/2-m0.avro "são p"`, `partition metadata/snap-3.avro "são p"`, `folder data/w=s%C3%A3o+p/ "são p"`,
		`summary metadata/v4.metadata.json "são p"`, `summary metadata/v5.metadata.json "são p"`,
	}, traces(t, s.open(), "word=são paulo"))
}

func TestFindSearchesWhatNothingNames(t *testing.T) {
	t.Parallel()
	s := newSynthetic(t, []string{idAndWord}, `{"name":"w","source-id":2,"transform":"identity"}`)
	data := s.words(`[{"id":1,"word":"other"}]`)
	data.bounds[0] = map[int][]byte{2: []byte("secret")}
	s.add(0, nil, data)
	s.manifests[0].SpecID, s.manifests[0].Partitions = 1, []manifest.Summary{{Lower: []byte("secret")}}
	s.commit()
	s.manifests, s.snapshots = nil, nil // that commit failed
	s.add(0, nil, s.words(`[{"id":2,"word":"other"}]`))
	s.commit()
	s.store("notes/%d.csv", []byte("id,word\n1,secret\n"))
	s.parquet(`[{"mail":"secret"}]`, stored(-1, "mail", strs))
	s.store("_SUCCESS%d", nil)
	tb := s.open()
	assert.ElementsMatch(t, []string{
		"bound metadata/2-m0.avro", "partition metadata/snap-3.avro", "stray-file notes/7.csv", "stray-file data/8.parquet",
	}, traces(t, tb, "word=secret"))
	assert.Len(t, allHits(t, tb, filter.Request{Values: []string{"SECRE"}, IgnoreCase: true}), 4)
	assert.Empty(t, traces(t, tb, "word=absent"))

	s.store("%d.gz", []byte("\x1f\x8b\x00"))
	_, losses := tryFind(t, s.open(), Search{Request: filter.Request{Where: []string{"word=absent"}}})
	require.Len(t, losses, 1)
	assert.ErrorIs(t, losses[0], errNotText)
}

func TestFindFollowsUpsertsAndNamesWhoNeedsEachFile(t *testing.T) {
	t.Parallel()
	s := newSynthetic(t, []string{idAndWord})
	for i := range 5 {
		s.add(0, nil, s.words(fmt.Sprintf(`[{"id":%d,"word":"w"}]`, i%2)))
		s.add(0, nil, s.equalityDeletes(fmt.Sprintf(`[{"id":%d}]`, i%2), []int{1}, stored(1, "id", longs)))
		s.commit()
	}
	hits := allHits(t, s.open(), filter.Request{Where: []string{"id=1"}})
	require.Len(t, hits, 4)
	assert.Equal(t, []int64{2, 3}, hits[0].Fate.LiveIn)
	assert.Equal(t, new(int64(4)), hits[0].Fate.DeletedBy)
	assert.ElementsMatch(t, []int64{2, 3, 4, 5}, hits[0].Holder.NeededBy)
	assert.Equal(t, metaindex.EqualityDeletes, hits[1].Holder.Kind)
	assert.Equal(t, []int64{4, 5}, hits[2].Fate.LiveIn)
	assert.Nil(t, hits[2].Fate.DeletedBy)
	assert.ElementsMatch(t, []int64{4, 5}, hits[3].Holder.NeededBy)
}
