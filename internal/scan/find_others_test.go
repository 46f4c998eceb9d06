package scan

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFindLeavesOutBoundsThatOtherRowsAccountFor(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		word, lower, upper string
		where              []string
		hits               int
	}{
		{"ada.lovelace@example.com", "ada.lovelace@exa", "ada.lovelace@exb", []string{"word=ada.lovelace@example.org"}, 0},
		{"ada.lovelace@example.com", "ada.lovelace@exa", "ada.lovelace@exb", []string{"word=ada.lovelace@exb"}, 0},
		{"ada.lovelace@example.com", "ada.lovelace@exa", "ada.lovelace@exb", []string{"word=ada.lovelace@example.com"}, 3},
		{"anna", "ann", "z", []string{"word=ann"}, 1},
		{"bob", "ann", "z", []string{"word=ann", "id=1"}, 0},
		{"bob", "ann", "z", []string{"word='ann' or id=7"}, 1},
	} {
		s := newSynthetic(t, []string{idAndWord})
		data := s.words(`[{"id":1,"word":"` + c.word + `"}]`)
		data.bounds = [2]map[int][]byte{{1: singleValue(int64(1)), 2: []byte(c.lower)}, {2: []byte(c.upper)}}
		s.add(0, nil, data)
		s.commit()
		assert.Len(t, traces(t, s.open(), c.where...), c.hits, c)
	}
}

func TestFindSearchesSettingsAndNotes(t *testing.T) {
	t.Parallel()
	s := newSynthetic(t, []string{idAndWord + `,{"id":3,"name":"owner","type":"string","required":false,"write-default":"gr\u0061ce.h"}`})
	s.metadata["properties"] = object{"comment": "ask ada.lovelace in the eu", "write.format.default": "parquet"}
	s.add(0, nil, s.words(`[{"id":1,"word":"other"}]`))
	s.commit()
	s.snapshots[0]["summary"] = object{"operation": "append", "ticket": "for alan.turing"}
	tb := s.open()
	for where, want := range map[string][]string{
		"word=ada.lovelace": {"setting metadata/v4.metadata.json"},
		"owner=grace.h":     {"setting metadata/v4.metadata.json"},
		"word=alan.turing":  {"summary metadata/v4.metadata.json"},
		"word=eu":           nil,
		"word=parquet":      nil,
		"word=append":       nil,
	} {
		assert.Equal(t, want, traces(t, tb, where), where)
	}
}
