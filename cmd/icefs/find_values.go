package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"icefs/internal/base/fault"
	"icefs/internal/base/lazy"
	"icefs/internal/base/text"
)

// maxValuesSize bounds a file of values. That is over a million UUIDs.
const maxValuesSize = 64 << 20

const likeHeading = "looks like a heading, and would match any text that has this word: remove it, or move it down if it is a value"

var (
	// quotedValue is a CSV field, or the formula by which a spreadsheet keeps leading zeros.
	quotedValue = regexp.MustCompile(`^=?"((?:[^"]|"")*)"$`)
	// roundedNumber is how a spreadsheet saves a long number, whose last digits are then lost.
	roundedNumber = regexp.MustCompile(`^\d[.,]\d+E\+\d\d$`)
	// usualHeading matches what people call a column of identifiers.
	usualHeading = lazy.Regexp(`(?i)^([\pL_ -]*[_ -])?((customer|user|account)?(id|name|number)|e-?mail|customer|user|account|value|phone|address|uuid)(e?s)?$`)
)

// readValues reads the file of --values-from, or stdin for "-". column is the one to search, or "" for any.
func readValues(name, column string) ([]string, error) {
	src := os.Stdin
	if name == "-" {
		name = "stdin"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return nil, fault.Usagef("--values-from: %w", err)
		}
		defer func() { _ = file.Close() }()
		src = file
	}
	data, err := text.ReadTypedFrom(src, name, maxValuesSize)
	if err != nil {
		return nil, fault.Usagef("--values-from: %w", err)
	}
	values, err := parseValues(string(data), column)
	if err != nil {
		return nil, fault.Usagef("%s: %w", name, err)
	}
	return values, nil
}

// parseValues takes one value a line. It refuses a line that could mean two things, since a wrong
// reading would report a person's data as absent, or have another's erased.
func parseValues(saved, column string) (values []string, err error) {
	number, first := 0, true
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(saved)) {
		number++
		value, err := valueOfLine(line)
		switch {
		case err != nil:
			return nil, fmt.Errorf("line %d %w", number, err)
		case value == "", first && value == "sep=": // Excel's note of its separator
			continue
		case first && column != "" && isHeading(value, column):
			summarize("Line %d, %q, is taken for a heading.", number, value)
		case first && column == "" && usualHeading().MatchString(value):
			return nil, fmt.Errorf("line %d, %q, %s", number, value, likeHeading)
		default:
			values = append(values, value)
		}
		first = false
	}
	if len(values) == 0 {
		return nil, fmt.Errorf("it has no values, so nothing was searched: write one value a line")
	}
	return values, nil
}

// valueOfLine returns "" for a blank line. Its errors continue "line N".
func valueOfLine(line string) (string, error) {
	if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
		return "", fmt.Errorf("is not UTF-8 text: save the file as \"CSV UTF-8\"")
	}
	if strings.ContainsRune(line, '\x1b') {
		return "", fmt.Errorf("has a terminal's colour codes: save the values without them, as with grep --color=never")
	}
	// A spreadsheet saves the empty cells beside a value too.
	value := strings.TrimFunc(line, func(r rune) bool { return isBlank(r) || r == ',' || r == ';' })
	if quoted := quotedValue.FindStringSubmatch(value); quoted != nil {
		value = strings.TrimFunc(strings.ReplaceAll(quoted[1], `""`, `"`), isBlank)
	} else if at := strings.IndexAny(value, ",;\t|"); at >= 0 && !isOneValue(value, at) {
		return "", fmt.Errorf("has %q, so it may have several columns: keep only the one to search for, or put a value with that character in double quotes", value[at:at+1])
	} else if start, _ := utf8.DecodeRuneInString(value); strings.ContainsRune("\"'‘’“”„", start) {
		return "", fmt.Errorf("begins with the quote %c, which may not belong to the value: remove it, or put the whole value in double quotes and double any within it", start)
	}
	if roundedNumber.MatchString(value) {
		return "", fmt.Errorf("has %s, a number that a spreadsheet has rounded: format the column as text, and fill it anew", value)
	}
	return value, nil
}

// isOneValue allows the bar in ids such as auth0|5f7c, but not a table that is drawn with bars.
func isOneValue(value string, at int) bool {
	return value[at] == '|' && at > 0 && !strings.ContainsAny(value[at+1:], ",;\t|") && !strings.Contains(value, " |")
}

// isBlank includes the characters without width that come along with pasted text.
func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// isHeading takes "Customer ID" for the column customer_id.
func isHeading(line, column string) bool {
	bare := strings.NewReplacer(" ", "", "_", "", "-", "")
	return strings.EqualFold(bare.Replace(line), bare.Replace(column))
}
