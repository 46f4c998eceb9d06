package filter

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file looks values up in time that hardly grows with their number. Nearly all
// look-ups miss, so a table that fits the processor's cache stands before each map.

// A sieve tells of most keys that they were never added.
type sieve struct {
	words []uint64
	shift int
}

func newSieve(keys int) sieve {
	size := bits.Len(uint(keys)) + 4 // over 16 bits for each key
	size = max(size, 10)
	return sieve{make([]uint64, 1<<(size-6)), 64 - size}
}

// place spreads keys by Fibonacci hashing.
func (s sieve) place(key uint64) uint64 { return key * 0x9E3779B97F4A7C15 >> (s.shift & 63) }

func (s sieve) add(key uint64) { s.words[s.place(key)/64] |= 1 << (s.place(key) % 64) }

func (s sieve) mayHave(key uint64) bool {
	at := s.place(key)
	return s.words[at/64]&(1<<(at%64)) != 0
}

type numberSet struct {
	sieve
	members map[int64]struct{}
}

func newNumberSet(numbers []int64) *numberSet {
	s := &numberSet{newSieve(len(numbers)), make(map[int64]struct{}, len(numbers))}
	for _, n := range numbers {
		s.add(uint64(n))
		s.members[n] = struct{}{}
	}
	return s
}

func (s *numberSet) has(n int64) (found bool) {
	if s.mayHave(uint64(n)) {
		_, found = s.members[n]
	}
	return found
}

type textSet struct {
	sieve
	members map[string]struct{}
}

var seed = maphash.MakeSeed()

func newTextSet(texts []string) *textSet {
	s := &textSet{newSieve(len(texts)), make(map[string]struct{}, len(texts))}
	for _, text := range texts {
		s.add(maphash.String(seed, text))
		s.members[text] = struct{}{}
	}
	return s
}

func (s *textSet) has(text []byte) (found bool) {
	if s.mayHave(maphash.Bytes(seed, text)) {
		_, found = s.members[string(text)]
	}
	return found
}

// A substringSet finds any of many needles. It sieves each place of a text by a few bytes, and looks up
// only what passes. An Aho-Corasick automaton of 100,000 needles has a million states, and fits no cache.
type substringSet struct {
	// only is the needle, if there is just one.
	only    []byte
	needles *textSet
	classes []*needleClass
}

// A needleClass has needles of about one length, so that a short one does not blunt the sieve of the long.
type needleClass struct {
	lengths []int
	// grams has the bytes that end each needle's first lengths[0], where ids differ most.
	grams  sieve
	starts [256]bool
}

func newSubstringSet(needles []string) *substringSet {
	if slices.Contains(needles, "") {
		return &substringSet{only: []byte{}}
	}
	if len(needles) == 1 {
		return &substringSet{only: []byte(needles[0])}
	}
	s := &substringSet{needles: newTextSet(needles)}
	var byClass [5][]string
	for _, needle := range needles {
		class := min(bits.Len(uint(len(needle)/3)), len(byClass)-1) // from 1, 3, 6, 12 and 24 bytes
		byClass[class] = append(byClass[class], needle)
	}
	for _, members := range byClass {
		if len(members) > 0 {
			s.classes = append(s.classes, newNeedleClass(members))
		}
	}
	return s
}

func newNeedleClass(needles []string) *needleClass {
	c := &needleClass{grams: newSieve(len(needles))}
	for _, needle := range needles {
		if at, isKnown := slices.BinarySearch(c.lengths, len(needle)); !isKnown {
			c.lengths = slices.Insert(c.lengths, at, len(needle))
		}
	}
	for _, needle := range needles {
		c.starts[needle[0]] = true
		c.grams.add(gramOf([]byte(needle[:c.lengths[0]])))
	}
	return c
}

func gramOf(start []byte) (gram uint64) {
	if len(start) >= 8 {
		return binary.BigEndian.Uint64(start[len(start)-8:]) ^ bits.RotateLeft64(binary.LittleEndian.Uint64(start), 29)
	}
	for _, b := range start {
		gram = gram<<8 | uint64(b)
	}
	return gram
}

func (s *substringSet) isIn(text []byte) bool {
	if s.needles == nil {
		return len(text) >= len(s.only) && bytes.Contains(text, s.only)
	}
	found := false
	s.each(text, func(int, int) bool { found = true; return false })
	return found
}

// each passes on the places of the needles in a text, until visit returns false.
func (s *substringSet) each(text []byte, visit func(start, end int) bool) {
	for at := 0; s.needles == nil && at <= len(text); at++ {
		skipped := bytes.Index(text[at:], s.only)
		at += skipped
		if skipped < 0 || !visit(at, at+len(s.only)) {
			return
		}
	}
	for _, c := range s.classes {
		shortest := c.lengths[0]
		for at := 0; at+shortest <= len(text); at++ {
			if !c.starts[text[at]] || !c.grams.mayHave(gramOf(text[at:at+shortest])) {
				continue
			}
			for _, length := range c.lengths {
				if at+length > len(text) {
					break
				}
				if s.needles.has(text[at:at+length]) && !visit(at, at+length) {
					return
				}
			}
		}
	}
}

// A folder gives all cases of a letter one form. A nil folder leaves text as it is.
type folder func(rune) rune

// apply may use a buffer for its result. It keeps bytes that are not UTF-8.
func (f folder) apply(buffer *[]byte, text []byte) []byte {
	if f == nil {
		return text
	}
	folded := (*buffer)[:0]
	for i := 0; i < len(text); i++ {
		b := text[i]
		if b >= utf8.RuneSelf {
			if r, size := utf8.DecodeRune(text[i:]); size > 1 {
				folded = utf8.AppendRune(folded, f(r))
				i += size - 1
				continue
			}
		} else if b-'A' <= 'Z'-'A' {
			b += 'a' - 'A'
		}
		folded = append(folded, b)
	}
	*buffer = folded
	return folded
}

func (f folder) all(texts []string) []string {
	if f == nil {
		return texts
	}
	var buffer []byte
	folded := make([]string, len(texts))
	for i, text := range texts {
		folded[i] = string(f.apply(&buffer, []byte(text)))
	}
	return folded
}

// anyGoesOnFrom reports whether one of some sorted texts begins with start, and is longer.
func anyGoesOnFrom(sorted []string, start string) bool {
	at, _ := slices.BinarySearch(sorted, start+"\x00")
	return at < len(sorted) && strings.HasPrefix(sorted[at], start)
}
