package tablemeta

import (
	"slices"
	"strconv"
	"strings"
)

const (
	metadataDir = "metadata"
	hintFile    = "version-hint.text"
	plainSuffix = ".metadata.json"
)

// javaSuffixes are the endings of metadata files that Java knows, the commonest first.
var javaSuffixes = []string{plainSuffix, ".gz" + plainSuffix, plainSuffix + ".gz"}

// suffixes adds those of other writers.
var suffixes = slices.Concat(javaSuffixes, []string{
	".gzip" + plainSuffix, ".zstd" + plainSuffix, ".zst" + plainSuffix,
	plainSuffix + ".gzip", plainSuffix + ".zstd", plainSuffix + ".zst",
})

// IsMetadataName reports whether base names a metadata file or the version hint.
func IsMetadataName(base string) bool {
	_, ok := stemOf(base)
	return ok || base == hintFile
}

// VersionOf returns the version in a metadata file's name: vN, or a catalog's NNNNN-uuid.
func VersionOf(base string) (version int, catalogStyle, ok bool) {
	stem, ok := stemOf(base)
	if !ok {
		return 0, false, false
	}
	if digits, found := strings.CutPrefix(stem, "v"); found {
		version, ok = number(digits)
		return version, false, ok
	}
	digits, rest, _ := strings.Cut(stem, "-")
	// A bare UUID can begin with eight digits, which are no version.
	if rest == "" || len(digits) == 8 && len(stem) == 36 {
		return 0, false, false
	}
	version, ok = number(digits)
	return version, ok, ok
}

func stemOf(base string) (string, bool) {
	for _, suffix := range slices.Backward(suffixes) { // plainSuffix comes last, since others end in it
		if stem, ok := strings.CutSuffix(base, suffix); ok {
			return stem, true
		}
	}
	return base, false
}

// number parses digits only, and leaves room to count on from the result.
func number(digits string) (int, bool) {
	n, err := strconv.ParseUint(digits, 10, strconv.IntSize-2)
	if err != nil {
		return 0, false
	}
	return int(n), true
}
