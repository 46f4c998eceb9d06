package load

import (
	"strconv"
	"strings"

	"icefs/internal/write/commit"
)

// mergingOf has Java's defaults.
func mergingOf(properties map[string]string) commit.Merging {
	if enabled, isSet := properties["commit.manifest-merge.enabled"]; isSet && !strings.EqualFold(enabled, "true") {
		return commit.Merging{}
	}
	number := func(name string, fallback int64) int64 {
		n, err := strconv.ParseInt(properties[name], 10, 64)
		if err != nil {
			return fallback
		}
		return n
	}
	return commit.Merging{MinCount: int(number("commit.manifest.min-count-to-merge", 100)), TargetBytes: number("commit.manifest.target-size-bytes", 8<<20)}
}
