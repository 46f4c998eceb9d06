// Package bound keeps what untrusted files decode to within memory.
package bound

import (
	"bytes"

	"icefs/internal/base/fault"
)

// Limits on a JSON document. Decoded, two bytes of it can take hundreds.
const (
	maxDepth   = 1000
	maxItems   = 1_000_000
	maxMembers = 5_000_000
)

// JSON refuses a document that nests too deep, or has too many list items or
// object members. It does not check the syntax. If the top-level member raw is a
// list that the caller leaves undecoded, what its items hold is not counted.
func JSON(data []byte, raw string) error {
	var (
		isList                [maxDepth + 1]bool
		depth, items, members int
		lastText              []byte
		inRaw                 bool
	)
	for i := 0; i < len(data); i++ {
		counted := !inRaw || depth <= 2
		switch c := data[i]; c {
		case '"':
			start := i + 1
			i = endOfString(data, start)
			lastText = data[start:i]
		case '[', '{':
			if depth++; depth > maxDepth {
				return fault.New(fault.Unsupported, "its JSON nests over %d deep, which is the limit", maxDepth)
			}
			if isList[depth] = c == '['; isList[depth] && counted {
				items++
			}
		case ']', '}':
			depth = max(depth-1, 0)
		case ',':
			if isList[depth] && counted {
				items++
			}
		case ':':
			if depth == 1 {
				inRaw = raw != "" && string(lastText) == raw
			}
			if counted {
				members++
			}
		}
	}
	if items > maxItems {
		return fault.New(fault.Unsupported, "its JSON has %d list items, and the limit is %d", items, maxItems)
	}
	if members > maxMembers {
		return fault.New(fault.Unsupported, "its JSON has %d object members, and the limit is %d", members, maxMembers)
	}
	return nil
}

// endOfString returns the position of the closing quote, or the length of data.
func endOfString(data []byte, start int) int {
	for i := start; ; i++ {
		next := bytes.IndexByte(data[i:], '"')
		if next < 0 {
			return len(data)
		}
		i += next
		if backslashes := i - start - len(bytes.TrimRight(data[start:i], `\`)); backslashes%2 == 0 {
			return i
		}
	}
}
