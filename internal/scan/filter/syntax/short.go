package syntax

import (
	"regexp"
	"slices"
	"strings"

	"icefs/internal/base/lazy"
	"icefs/internal/base/text"
)

// A Short is one way to read a text as COLUMN OP VALUE, or as COLUMN is [not] null.
type Short struct {
	Name  string
	Op    Op
	Value string
	// IsNull negates NotNull.
	IsNull bool
}

const signPattern = `[=!<>]=|<>|[=<>~]`

var (
	anySign   = regexp.MustCompile(signPattern)
	nullTest  = regexp.MustCompile(`(?is)^(.*?)\s+is\s+(not\s+)?null$`)
	plainName = lazy.Regexp(`^[\pL_][\pL\pM\pN_$]*(\.[\pL\pM\pN_$]+)*$`)
	// sqlInName finds where a text before an operator is more than a name.
	sqlInName = regexp.MustCompile(`(?i)(^|\s)(and|or|not|is|in|i?like|between)(\s|$)|['"()]|!$`)
	joint     = regexp.MustCompile(`(?i)\s+(and|or)\b\s*|\s*(&&|\|\|)\s*`)
	// comparesAgain finds a second comparison in a value, or a choice of values.
	comparesAgain = regexp.MustCompile(`(?is)\sor(\s|\(|$)|(\sand\b|&&|\|\|).*([=<>~]|\sis\s+(not\s+)?(null|true|false)\b|\sin\s*\(|\sbetween\s.*\sand\s)|\sand$`)
	// mistypedSign finds the rest of an operator that does not exist, as in =>, =~ or ===.
	mistypedSign = regexp.MustCompile(`^[=~>]|^<[^>]*$`)
)

const straightQuotes, curlyQuotes = "'\"`", "‘’‚‛“”„‟"

// Trim removes what is invisible from both ends of a text.
func Trim(text string) string { return strings.TrimFunc(text, isBlank) }

// Shorts returns the ways to split a text, since a column's name can hold an operator too.
func Shorts(source string) (shorts []Short) {
	const maxSplits = 16
	source = Trim(source)
	for _, at := range anySign.FindAllStringIndex(source, maxSplits) {
		shorts = append(shorts, Short{Name: Trim(source[:at[0]]), Op: signs[source[at[0]:at[1]]], Value: Trim(source[at[1]:])})
	}
	if parts := nullTest.FindStringSubmatch(source); parts != nil {
		shorts = append(shorts, Short{Name: parts[1], Op: NotNull, IsNull: parts[2] == ""})
	}
	return shorts
}

// Node returns the comparison, with its value as text.
func (s Short) Node() *Node {
	n := &Node{Op: s.Op, Left: Operand{Kind: QuotedName, Text: s.Name}}
	if s.Op != NotNull {
		n.Right = []Operand{{Kind: Text, Text: s.Value}}
	}
	return notIf(s.IsNull, n)
}

// NameHoldsSQL reports whether the name looks like the start of a longer condition.
func (s Short) NameHoldsSQL() bool { return sqlInName.MatchString(s.Name) }

// QuoteName returns a dotted name as SQL has it.
func QuoteName(name string) string {
	first, _, _ := strings.Cut(name, ".")
	if plainName().MatchString(name) && !slices.Contains([]string{"not", "null", "true", "false"}, strings.ToLower(first)) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

func quote(value string) string { return "'" + strings.ReplaceAll(value, "'", "''") + "'" }

func (s Short) with(op Op, right string) string {
	return QuoteName(s.Name) + " " + string(op) + " " + right
}

// Literally returns the SQL that takes the value as it stands.
func (s Short) Literally() string { return s.with(s.Op, quote(s.Value)) }

// WithColumn returns the SQL that takes the value for a column's name.
func (s Short) WithColumn() string {
	return s.with(s.Op, `"`+strings.ReplaceAll(s.Value, `"`, `""`)+`"`)
}

// OtherMeaning reports whether the value could mean something else than itself, and returns that as SQL if it can tell what.
func (s Short) OtherMeaning(isColumn func(name string) bool) (sql string, isAmbiguous bool) {
	sql, isAmbiguous = s.guessMeaning(isColumn)
	if _, err := Parse(sql); err != nil {
		return "", isAmbiguous
	}
	return sql, isAmbiguous
}

// guessMeaning may return SQL that is not valid, or past a limit.
func (s Short) guessMeaning(isColumn func(name string) bool) (sql string, isAmbiguous bool) {
	not := map[bool]string{true: "not "}[s.Op == Unequal]
	isEquality := s.Op == Equal || s.Op == Unequal
	isQuote := func(r rune) bool { return strings.ContainsRune(straightQuotes+curlyQuotes, r) }
	pieces := joint.Split(s.Value, MaxComparisons)
	namesColumn := func(piece string) bool { return isColumn(strings.TrimPrefix(strings.ToLower(piece), "not ")) }
	switch {
	case strings.EqualFold(s.Value, "null"):
		return s.with("is", not+"null"), true
	case comparesAgain.MatchString(s.Value) || slices.ContainsFunc(pieces[1:], namesColumn):
		return s.joinedMeaning(pieces, namesColumn), true
	case strings.HasPrefix(s.Value, "'"): // SQL with a mistake
		return "", true
	case strings.ContainsFunc(s.Value, isQuote):
		if strings.IndexFunc(s.Value, isQuote) == 0 || strings.IndexFunc(strings.TrimRightFunc(s.Value, isQuote), isQuote) < 0 {
			return s.with(s.Op, quote(strings.TrimFunc(s.Value, isQuote))), true
		}
		return s.with(s.Op, quote(strings.NewReplacer("’", "'", "‘", "'", "“", `"`, "”", `"`).Replace(s.Value))), true
	case strings.ContainsAny(s.Value, "*%") && (isEquality || s.Op == Contains):
		pattern := strings.ReplaceAll(s.Value, "*", "%")
		if s.Op == Contains {
			pattern = "%" + strings.Trim(pattern, "%") + "%"
		}
		return s.with(Op(not)+Like, quote(pattern)), true
	case strings.Contains(s.Value, ",") && (isEquality || s.Op == Contains):
		var items, searches []string
		for item := range strings.SplitSeq(strings.Trim(s.Value, "()[]"), ",") {
			items, searches = append(items, quote(Trim(item))), append(searches, s.with(Contains, quote(Trim(item))))
		}
		if s.Op == Contains {
			return strings.Join(searches, " or "), true
		}
		return s.with(Op(not)+In, "("+strings.Join(items, ", ")+")"), true
	}
	return "", strings.ContainsAny(s.Value, "*%,") || mistypedSign.MatchString(s.Value)
}

// joinedMeaning reads the value's pieces as further short forms, or as further values.
func (s Short) joinedMeaning(pieces []string, namesColumn func(string) bool) string {
	joints := joint.FindAllString(s.Value, len(pieces)-1)
	var sql strings.Builder
	for i, piece := range pieces {
		if i > 0 {
			sql.WriteString(" " + strings.NewReplacer("&&", "and", "||", "or").Replace(strings.ToLower(Trim(joints[i-1]))) + " ")
		}
		shorts := Shorts(piece)
		switch {
		case i > 0 && len(shorts) > 0 && shorts[0].Op != NotNull:
			s = shorts[0]
		case i > 0 && (len(shorts) > 0 || namesColumn(piece) || sqlInName.MatchString(piece)):
			sql.WriteString(piece)
			continue
		default:
			s.Value = piece
		}
		switch {
		case s.Value == "" || strings.EqualFold(s.Value, "null"):
			return ""
		case IsNumber(s.Value) || strings.Contains(s.Value, "'"):
			sql.WriteString(s.with(s.Op, s.Value))
		default:
			sql.WriteString(s.Literally())
		}
	}
	return sql.String()
}

// ToPaste returns conditions as lines of a message, each as one word of a shell.
func ToPaste(conditions ...string) string {
	var lines strings.Builder
	for _, sql := range slices.Compact(conditions) {
		word := `"` + sql + `"` // easier to read than the shell's escapes for single quotes
		if strings.ContainsAny(strings.ReplaceAll(sql, "!=", ""), "\"`$\\!") || text.Escape(sql) != sql {
			word = text.Shell(sql)
		}
		lines.WriteString("\n  " + word)
	}
	return lines.String()
}
