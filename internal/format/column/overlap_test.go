package column

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

var overlapRow = &Type{Kind: Struct, Children: []*Type{
	{Name: "n", Kind: Long},
	{Name: "a name that is longer than the padded part of a key", Kind: Double},
	{Name: "texts", Kind: List, Children: []*Type{{Kind: String}}},
	{Name: "unseen", Kind: Binary},
}}

// randomReader overwrites each batch after its visit, as the real readers do. A few batches are too large to copy.
func randomReader(seed uint64, batches int, end error) Reader {
	large := make([]byte, maxCopiedBytes+1)
	return func(want *Type, visit func(int, *Vector) error) error {
		random, root, text := rand.New(rand.NewPCG(seed, 0)), NewVector(want), make([]byte, 9)
		for range batches {
			root.Reset()
			copy(text, bytes.Repeat([]byte{'a' + byte(random.IntN(26))}, len(text)))
			rows := 1 + random.IntN(20)
			for range rows {
				texts := Value{Present: random.IntN(4) > 0}
				for texts.Present && random.IntN(3) > 0 {
					texts.Items = append(texts.Items, Value{Present: random.IntN(4) > 0, Bytes: text[:random.IntN(len(text))]})
				}
				unseen := Value{}
				if random.IntN(100) == 0 {
					unseen.Bytes = large
				}
				Value{Present: true, Items: []Value{IntValue(random.Int64()), floatValue(random.Float64()), texts, unseen}}.AppendTo(root, want)
			}
			if err := visit(rows, root); err != nil {
				return err
			}
		}
		return end
	}
}

func TestOverlapChangesNoVisitAndNoError(t *testing.T) {
	appendRow := JSON(overlapRow)
	visitsOf := func(read Reader, failAt int) (text []byte, err error) {
		err = read(overlapRow, func(rows int, root *Vector) error {
			for i := range rows {
				text, _ = appendRow(text, root, i)
			}
			failAt--
			if failAt == 0 {
				return errLongLine
			}
			return nil
		})
		return text, err
	}
	for seed := range 80 {
		read := randomReader(uint64(seed), 30, []error{nil, errors.New("damage")}[seed%2])
		want, wantErr := visitsOf(read, seed/2)
		got, err := visitsOf(Overlap(read, seed%3*100), seed/2)
		require.Equal(t, string(want), string(got))
		require.Equal(t, wantErr, err)
	}
}

func TestOverlapReportsAPanicInAVisit(t *testing.T) {
	read := func(want *Type, visit func(int, *Vector) error) error { return visit(1, &Vector{Ints: []int64{1}}) }
	require.ErrorContains(t, Overlap(read, 0)(nil, func(int, *Vector) error { panic("a bug") }), "a bug")
}
