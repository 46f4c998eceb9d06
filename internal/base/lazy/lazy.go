// Package lazy puts off work that would otherwise delay the start of every command.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp is for patterns with counted repeats or Unicode classes, which take up to a millisecond each to compile.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
