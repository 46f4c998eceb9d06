package load

import (
	"strconv"
	"strings"

	"icefs/internal/write/commit"
	"icefs/internal/write/datafile"
)

// mergingOf has Java's defaults.
func mergingOf(properties map[string]string) commit.Merging {
	if enabled, isSet := properties["commit.manifest-merge.enabled"]; isSet && !strings.EqualFold(enabled, "true") {
		return commit.Merging{}
	}
	minCount, err := strconv.Atoi(properties["commit.manifest.min-count-to-merge"])
	if err != nil {
		minCount = 100
	}
	return commit.Merging{MinCount: minCount, TargetBytes: datafile.TargetManifestBytes(properties)}
}
