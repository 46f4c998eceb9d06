package filter

import (
	"icefs/internal/base/fault"
	"icefs/internal/scan/filter/syntax"
)

// condition reads a text as SQL or in the short form, and refuses one that could be either.
func (b *binder) condition(source string) (*node, error) {
	if err := syntax.CheckSize(source); err != nil {
		return nil, err
	}
	shorts := syntax.Shorts(source)
	short, isShort := b.firstWithColumn(shorts)
	tree, sqlErr := syntax.Parse(source)
	isSQL := sqlErr == nil
	if isSQL && isShort && syntax.QuoteName(short.Name) != short.Name && (tree.Left.Text != short.Name || !tree.Left.IsName()) {
		isSQL = false // SQL would take a column such as 2026 or "not set" for something else
	}
	attempt := *b
	if isSQL {
		attempt.source = source
		bound, err := attempt.bind(tree, false)
		if err == nil && isShort && b.isTextOrColumn(tree, short) {
			return nil, twoMeanings(short, short.WithColumn())
		}
		if err == nil {
			b.lacking = attempt.lacking
			return bound, nil
		}
		sqlErr = err
	}
	if !isShort {
		if !isSQL && len(shorts) > 0 && shorts[0].Name != "" && !shorts[0].NameHoldsSQL() {
			_, err := b.resolve(syntax.Operand{Text: shorts[0].Name})
			return nil, err
		}
		return nil, sqlErr
	}
	other, isAmbiguous := short.OtherMeaning(b.isColumn)
	switch {
	case !isAmbiguous:
		return b.bind(short.Node(), false)
	case isSQL && !attempt.lacksQuotes:
		return nil, sqlErr
	case other == "" && sqlErr != nil:
		return nil, fault.Usagef("%w\nIf all after %s is the value, write:%s", sqlErr, short.Op, syntax.ToPaste(short.Literally()))
	}
	return nil, twoMeanings(short, other)
}

func twoMeanings(short syntax.Short, other string) error {
	if other == "" || other == short.Literally() {
		return fault.Usagef("the value %.200q needs quotes, or it could mean two things. Write:%s", short.Value, syntax.ToPaste(short.Literally()))
	}
	return fault.Usagef("the value %.200q could mean two things. Write one of:%s", short.Value, syntax.ToPaste(other, short.Literally()))
}

// firstWithColumn picks the split that begins with a column. A map or a variant has
// a part of any name, so there the name must not be the start of a longer condition.
func (b *binder) firstWithColumn(shorts []syntax.Short) (syntax.Short, bool) {
	for _, short := range shorts {
		if b.names[short.Name] != nil || !short.NameHoldsSQL() && b.isColumn(short.Name) {
			return short, true
		}
	}
	return syntax.Short{}, false
}

// isTextOrColumn reports whether all of a condition is a=b, where b is both a column and a value that a could have.
func (b *binder) isTextOrColumn(tree *syntax.Node, short syntax.Short) bool {
	if len(tree.Right) != 1 || tree.Right[0].Kind != syntax.Word || tree.Right[0].Text != short.Value || !b.isColumn(short.Value) {
		return false
	}
	_, err := b.bind(short.Node(), false)
	return err == nil
}
