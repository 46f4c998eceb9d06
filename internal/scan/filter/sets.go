package filter

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file looks values up in time that hardly grows with their number. Nearly all
// look-ups miss, so a table that fits the processor's cache stands before each set.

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

// spread mixes a key into its high bits, by Fibonacci hashing.
func spread(key uint64) uint64 { return (key ^ key>>32) * 0x9E3779B97F4A7C15 }

// place gives each key two bits of one word.
func (s *sieve) place(key uint64) (word *uint64, mask uint64) {
	hash := spread(key)
	at := hash >> (s.shift & 63)
	return &s.words[at/64], 1<<(at%64) | 1<<(hash>>26%64)
}

func (s *sieve) add(key uint64) {
	word, mask := s.place(key)
	*word |= mask
}

func (s *sieve) mayHave(key uint64) bool {
	word, mask := s.place(key)
	return *word&mask == mask
}

// An index finds members by their keys. It fills several times as fast as a map, and has no pointers to collect.
type index struct {
	sieve
	// slots have a member's place plus one, or 0. Over half are empty.
	slots []uint32
}

func newIndex(members int) index {
	return index{newSieve(members), make([]uint32, 2<<bits.Len(uint(members)))}
}

// slotOf returns the slot of a member, or else the empty one where it belongs.
func (x *index) slotOf(key uint64, isMember func(place uint32) bool) *uint32 {
	last := uint64(len(x.slots) - 1)
	at := maphash.Comparable(seed, key) & last
	for x.slots[at] != 0 && !isMember(x.slots[at]-1) {
		at = (at + 1) & last
	}
	return &x.slots[at]
}

var seed = maphash.MakeSeed()

type numberSet struct {
	index
	members         []int64
	least, greatest int64
}

func newNumberSet(numbers []int64) *numberSet {
	s := &numberSet{newIndex(len(numbers)), numbers, math.MaxInt64, math.MinInt64}
	for i, n := range numbers {
		s.least, s.greatest = min(s.least, n), max(s.greatest, n)
		s.add(uint64(n))
		*s.slot(n) = uint32(i + 1)
	}
	return s
}

func (s *numberSet) slot(n int64) *uint32 {
	return s.slotOf(uint64(n), func(place uint32) bool { return s.members[place] == n })
}

func (s *numberSet) has(n int64) bool {
	return uint64(n-s.least) <= uint64(s.greatest-s.least) && s.holds(n)
}

func (s *numberSet) holds(n int64) bool { return s.mayHave(uint64(n)) && *s.slot(n) != 0 }

type textSet struct {
	index
	members []string
}

func newTextSet(texts []string) *textSet {
	s := &textSet{newIndex(len(texts)), texts}
	for i, text := range texts {
		key := maphash.String(seed, text)
		s.add(key)
		*s.slotOf(key, func(place uint32) bool { return texts[place] == text }) = uint32(i + 1)
	}
	return s
}

func (s *textSet) has(text []byte) bool {
	key := maphash.Bytes(seed, text)
	return s.mayHave(key) && *s.slotOf(key, func(place uint32) bool { return s.members[place] == string(text) }) != 0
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
