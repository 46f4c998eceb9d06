package store

import (
	"path"
	"strings"
)

// ChecksumOf returns the file that Hadoop writes beside another on a disk.
func ChecksumOf(name string) string { return path.Join(path.Dir(name), "."+path.Base(name)+".crc") }

// CoveredBy is the inverse of ChecksumOf.
func CoveredBy(checksum string) (name string, isChecksum bool) {
	dir, base := path.Split(checksum)
	base, hasSuffix := strings.CutSuffix(base, ".crc")
	base, isHidden := strings.CutPrefix(base, ".")
	return dir + base, hasSuffix && isHidden
}
