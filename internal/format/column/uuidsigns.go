package column

import "math/bits"

// UUIDSigns has a bit for each combination of signs that the halves of some UUIDs have.
type UUIDSigns uint8

// Add takes in a UUID's 16 bytes.
func (s *UUIDSigns) Add(uuid []byte) { *s |= 1 << (uuid[0]>>7<<1 | uuid[8]>>7) }

// AreMixed reports whether engines would disagree on the UUIDs' bounds: Java orders
// one as two signed numbers, and the specification as bytes.
func (s UUIDSigns) AreMixed() bool { return bits.OnesCount8(uint8(s)) > 1 }
