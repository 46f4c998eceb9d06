package filter

import (
	"bytes"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/format/variant"
	"icefs/internal/scan/filter/syntax"
)

func (w *work) judgeVariants(t *test, v *column.Vector, verdicts []verdict) (err error) {
	for i := range verdicts {
		if v.IsNull(i) || verdicts[i] == yes {
			continue
		}
		w.shown, err = column.AppendVariant(w.shown[:0], v.Bytes[i]) // this checks its form, size and depth, so the walk need not
		if err != nil {
			return err
		}
		keys, value, _ := variant.ParseDictionary(v.Bytes[i])
		verdicts[i] = max(verdicts[i], w.judgeVariant(t, keys, value, t.members))
	}
	return nil
}

// judgeVariant follows members through objects and arrays. One that is absent is null.
func (w *work) judgeVariant(t *test, keys variant.Dictionary, value []byte, members []string) (result verdict) {
	kind, hasArrived := variant.KindOf(value[0]), len(members) == 0
	switch isPrimitive := kind != variant.Object && kind != variant.Array; {
	case value[0] == variant.Null || isPrimitive && !hasArrived:
		return unknown
	case hasArrived && t.op == syntax.NotNull:
		return yes
	case isPrimitive:
		return verdictOf(w.holdsForPrimitive(t, value))
	case hasArrived:
		result = no
	}
	isSearch := t.op == syntax.Contains || t.op == anyOp
	container, _ := variant.ParseContainer(value)
	for i := 0; i < container.Len && result != yes; i++ {
		item := container.Data[container.Offset(i):]
		if kind == variant.Array {
			result = max(result, w.judgeVariant(t, keys, item, members))
			continue
		}
		switch key, _ := keys.Key(container.ID(i)); {
		case !hasArrived && string(key) == members[0]:
			result = max(result, w.judgeVariant(t, keys, item, members[1:]))
		case !hasArrived:
		case isSearch && t.inText(t.fold.apply(&w.folded, key)):
			return yes
		case isSearch || t.op == syntax.Equal || t.op == syntax.Like:
			result = max(result, w.judgeVariant(t, keys, item, nil))
		}
	}
	return result
}

var variantNumbers = []byte{
	variant.Int8, variant.Int16, variant.Int32, variant.Int64, variant.Float, variant.Double, variant.Decimal4, variant.Decimal8, variant.Decimal16,
}

// holdsForPrimitive compares numbers as numbers, and all else as the text that rows show.
func (w *work) holdsForPrimitive(t *test, value []byte) bool {
	isText := variant.KindOf(value[0]) == variant.ShortString || value[0] == variant.String
	if isText || value[0] == variant.Binary && (t.op == syntax.Contains || t.op == anyOp) {
		content, _ := variant.Content(value)
		if holds := t.inText(t.fold.apply(&w.folded, content)); holds || isText {
			return holds
		}
	}
	w.shown, _ = spell.Variant(w.shown[:0], variant.Dictionary{}, value)
	shown := bytes.Trim(w.shown, `"`)
	isFinite := !bytes.ContainsAny(shown, "NI")
	if t.inNumber != nil && isFinite && slices.Contains(variantNumbers, value[0]) {
		return t.inNumber(string(shown))
	}
	return t.inText(t.fold.apply(&w.folded, shown))
}
