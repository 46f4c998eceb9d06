package conf

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"icefs/internal/base/text"
)

// readFile reads Java properties, once, so path may be a pipe.
func readFile(path string) ([]setting, error) {
	data, err := text.ReadTyped(path)
	if err != nil {
		return nil, fmt.Errorf("--conf-file: %w", err)
	}
	content := decode(data)
	if strings.ContainsRune(content, 0) {
		return nil, fmt.Errorf("--conf-file %s is not text: save it as UTF-8, with a KEY=VALUE on each line", path)
	}
	if start := strings.TrimSpace(content); strings.HasPrefix(start, "{") || strings.HasPrefix(start, "<") {
		return nil, fmt.Errorf("--conf-file %s looks like JSON or XML: write a KEY=VALUE on each line, and give a key file with --key-file", path)
	}
	return parse(path, content)
}

// decode takes UTF-8, and otherwise Latin-1 as Java does.
func decode(data []byte) string {
	if !utf8.Valid(data) {
		data, _ = charmap.ISO8859_1.NewDecoder().Bytes(data) // every byte is valid in it
	}
	return string(data)
}

// isBlank includes the byte order mark, which cat leaves inside a file too.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' || r == '\u200B' }

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func parse(path, text string) ([]setting, error) {
	var settings []setting
	lines := strings.Split(newlines.Replace(text), "\n")
	for i := 0; i < len(lines); i++ {
		if line := trim(lines[i]); line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		where := fmt.Sprintf("%s, line %d", path, i+1)
		var whole strings.Builder
		for ; i < len(lines); i++ {
			line := trim(lines[i])
			if !endsInEscape(line) {
				whole.WriteString(line)
				break
			}
			whole.WriteString(line[:len(line)-1])
		}
		name, value := split(trim(whole.String()))
		name, nameErr := unescape(name)
		value, valueErr := unescape(value)
		if nameErr != nil || valueErr != nil {
			return nil, fmt.Errorf("--conf-file %s: %w", where, errUnicodeEscape)
		}
		settings = append(settings, setting{name: name, value: value, where: where, bare: strings.Trim(value, "=") == ""})
	}
	return settings, nil
}

// trim drops white space at both ends. Java keeps it at the end, where nobody
// can see it; Spark drops it too.
func trim(line string) string { return strings.TrimFunc(line, isBlank) }

func endsInEscape(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

// split cuts a line at its first =, : or white space that is not escaped.
func split(line string) (name, value string) {
	escaped := false
	for i, r := range line {
		if !escaped && (r == '=' || r == ':' || isBlank(r)) {
			value = trim(line[i:])
			if strings.HasPrefix(value, "=") || strings.HasPrefix(value, ":") {
				value = trim(value[1:])
			}
			return line[:i], value
		}
		escaped = !escaped && r == '\\'
	}
	return line, ""
}

var errUnicodeEscape = errors.New(`\u needs four hexadecimal digits: write \\ for a backslash`)

func unescape(text string) (string, error) {
	var units []uint16 // \u escapes are UTF-16, and may come in pairs
	runes := []rune(text)
	for i := 0; i < len(runes); i++ {
		r := runes[i]
		if r == '\\' && i+1 < len(runes) {
			i++
			r = runes[i]
			if at := strings.IndexRune("tnrf", r); at >= 0 {
				r = rune("\t\n\r\f"[at])
			} else if r == 'u' {
				if i+4 >= len(runes) {
					return "", errUnicodeEscape
				}
				unit, err := strconv.ParseUint(string(runes[i+1:i+5]), 16, 16)
				if err != nil {
					return "", errUnicodeEscape
				}
				units = append(units, uint16(unit))
				i += 4
				continue
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), nil
}
