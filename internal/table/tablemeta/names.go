package tablemeta

import (
	"slices"
	"strconv"
	"strings"
)

const (
	// DetachedDir is the folder, beside metadata, for the commits of --detached, which nothing points at.
	DetachedDir = "detached"
	// HintFile names the current metadata file of a table that has no catalog.
	HintFile    = "version-hint.text"
	plainSuffix = ".metadata.json"
)

// JavaSuffixes are the endings of metadata files that Java knows, the commonest first.
var JavaSuffixes = []string{plainSuffix, ".gz" + plainSuffix, plainSuffix + ".gz"}

// Suffixes adds those of other writers.
var Suffixes = slices.Concat(JavaSuffixes, []string{
	".gzip" + plainSuffix, ".zstd" + plainSuffix, ".zst" + plainSuffix,
	plainSuffix + ".gzip", plainSuffix + ".zstd", plainSuffix + ".zst",
})

// IsMetadataName reports whether base names a metadata file or the version hint.
func IsMetadataName(base string) bool {
	_, ok := StemOf(base)
	return ok || base == HintFile
}

// VersionOf returns the version in a metadata file's name: vN, or a catalog's NNNNN-uuid.
func VersionOf(base string) (version int, catalogStyle, ok bool) {
	stem, ok := StemOf(base)
	if !ok {
		return 0, false, false
	}
	if digits, found := strings.CutPrefix(stem, "v"); found {
		version, ok = ParseVersion(digits)
		return version, false, ok
	}
	digits, rest, _ := strings.Cut(stem, "-")
	// A bare UUID can begin with eight digits, which are no version.
	if rest == "" || len(digits) == 8 && len(stem) == 36 {
		return 0, false, false
	}
	version, ok = ParseVersion(digits)
	return version, ok, ok
}

// StemOf takes the suffix off a metadata file's name, and reports whether it had one.
func StemOf(base string) (string, bool) {
	for _, suffix := range slices.Backward(Suffixes) { // plainSuffix comes last, since others end in it
		if stem, ok := strings.CutSuffix(base, suffix); ok {
			return stem, true
		}
	}
	return base, false
}

// ParseVersion takes digits only, and leaves room to count on from the result.
func ParseVersion(digits string) (int, bool) {
	n, err := strconv.ParseUint(digits, 10, strconv.IntSize-2)
	if err != nil {
		return 0, false
	}
	return int(n), true
}
