package conf

import (
	"slices"
	"strconv"
	"strings"

	"icefs/internal/base/lazy"
)

// javaOnly are usual settings of Iceberg for Java that make no difference here.
var javaOnly = []string{
	"type", "catalog-impl", "io-impl", "metrics-reporter-impl", "lock-impl", "lock.", "clients", "client-pool-size",
	"client.pool.", "cache-enabled", "cache.", "io.manifest.", "default-namespace", "default-database",
	"table-default.", "table-override.", "view-default.", "view-override.", "http-client.", "list-all-tables",
	"use-nullable-query-schema", "rest-metrics-reporting-enabled", "rest-page-size", "snapshot-loading-mode",
	"glue.skip-archive", "glue.skip-name-validation", "s3.multipart.", "s3.staging-dir", "s3.delete.", "s3.delete-enabled",
	"s3.preload-client-enabled", "s3.checksum-enabled", "s3.retry.", "s3.cross-region-access-enabled", "kms.data-key-spec",
	"token-refresh-enabled", "token-exchange-enabled", "token-expires-in-ms", "rest.client.",
	"gcs.project-id", "gcs.channel.", "gcs.delete.", "gcs.oauth2.token-expires-at", "adls.read.", "adls.write.", "adls.sas-token-expires-at-ms.",
}

// otherNames are what iceberg-go and PyIceberg call some properties.
var otherNames = map[string]string{
	"kms-type":  "encryption.kms-type",
	"kms-impl":  "encryption.kms-impl",
	"region":    "client.region",
	"s3.region": "client.region",
}

func isIn(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool {
		return n == name || strings.HasSuffix(n, ".") && strings.HasPrefix(name, n)
	})
}

var separators = strings.NewReplacer("_", ".", "-", ".")

// fold removes the differences that people overlook.
func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

// suggest returns the known name that name is a slip for, or "".
func suggest(name string, known []string) (best string) {
	if nearCatalogPrefix(name) {
		return "the prefix " + catalogPrefix + "NAME."
	}
	folded := fold(name)
	for other, ours := range otherNames {
		if fold(other) == folded && slices.Contains(known, ours) {
			return ours
		}
	}
	least := 3
	for _, candidate := range known {
		typed := folded
		if strings.HasSuffix(candidate, ".") {
			parts := strings.SplitAfter(folded, ".")
			typed = strings.Join(parts[:min(len(parts), strings.Count(fold(candidate), "."))], "")
		}
		// In a short name, two slips make another word.
		if d := distance(typed, fold(candidate)); d < least && (d <= 1 || len(candidate) > 8) {
			best, least = candidate, d
		}
	}
	if strings.HasSuffix(best, ".") {
		return "the prefix " + best
	}
	return best
}

// nearCatalogPrefix reports whether name starts with a misspelling of Spark's prefix.
func nearCatalogPrefix(name string) bool {
	parts := strings.SplitAfterN(fold(name), ".", 4)
	return len(parts) == 4 && distance(strings.Join(parts[:3], ""), catalogPrefix) <= 2
}

// distance counts the insertions, deletions, changes and swaps that turn a into b. It is exact up to 2.
func distance(a, b string) int {
	for limit := range 3 {
		if within(a, b, limit) {
			return limit
		}
	}
	return 3
}

func within(a, b string, edits int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= edits
	}
	if edits--; edits < 0 {
		return false
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return swapped && within(a[2:], b[2:], edits) || within(a[1:], b[1:], edits) || within(a[1:], b, edits) || within(a, b[1:], edits)
}

// Names are short words with separators. Secrets are long and mix in digits.
var nameLike = lazy.Regexp(`^[A-Za-z]{1,20}[0-9]{0,2}([._-][A-Za-z]{1,20}[0-9]{0,2}){0,9}$`)

// showName quotes a name, unless it may be part of a secret that lost its line.
func showName(s setting) string {
	if s.bare || !nameLike().MatchString(s.name) {
		return "(its name is not shown, as it may be a secret)"
	}
	return strconv.Quote(s.name)
}
