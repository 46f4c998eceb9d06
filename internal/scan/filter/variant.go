package filter

import (
	"bytes"
	"encoding/json"
	"strconv"

	"icefs/internal/format/column"
	"icefs/internal/scan/filter/syntax"
)

func (w *work) judgeVariants(t *test, v *column.Vector, verdicts []verdict) (err error) {
	for i := range verdicts {
		if v.IsNull(i) || verdicts[i] == yes {
			continue
		}
		w.shown, err = column.AppendVariant(w.shown[:0], v.Bytes[i])
		if err != nil {
			return err
		}
		var tree any
		decoder := json.NewDecoder(bytes.NewReader(w.shown))
		decoder.UseNumber()
		if err := decoder.Decode(&tree); err != nil {
			return err
		}
		verdicts[i] = max(verdicts[i], w.judgeTree(t, tree, t.members))
	}
	return nil
}

// judgeTree compares numbers as numbers, and all else as the text that rows show. A member that is absent is null.
func (w *work) judgeTree(t *test, tree any, members []string) (result verdict) {
	if len(members) == 0 && tree != nil {
		if t.op == syntax.NotNull {
			return yes
		}
		result = no
	}
	inText := func(text string) verdict { return verdictOf(t.inText(t.fold.apply(&w.folded, []byte(text)))) }
	switch tree := tree.(type) {
	case []any:
		for _, item := range tree {
			result = max(result, w.judgeTree(t, item, members))
		}
	case map[string]any:
		if len(members) > 0 {
			return w.judgeTree(t, tree[members[0]], members[1:])
		}
		isSearch := t.op == syntax.Contains || t.op == anyOp
		for key, member := range tree {
			if isSearch {
				result = max(result, inText(key))
			}
			if isSearch || t.op == syntax.Equal || t.op == syntax.Like {
				result = max(result, w.judgeTree(t, member, nil))
			}
		}
	}
	if len(members) > 0 {
		return result
	}
	switch tree := tree.(type) {
	case bool:
		return inText(strconv.FormatBool(tree))
	case string:
		return inText(tree)
	case json.Number:
		if t.inNumber != nil {
			return verdictOf(t.inNumber(string(tree)))
		}
		return inText(string(tree))
	}
	return result
}
