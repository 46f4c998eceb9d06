package conf

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// hadoopPrefix begins a catalog's Hadoop settings. They outrank Spark's, which have "spark." before it.
const hadoopPrefix = "hadoop."

// icebergNames has the Hadoop settings that stand in for a property which is not set.
// Those of S3 and HDFS keep their names, and their stores read them.
var icebergNames = map[string]string{
	"hadoop.hive.metastore.uris":               "uri",
	"hadoop.metastore.thrift.uris":             "uri",
	"hadoop.hive.metastore.sasl.enabled":       "hive.metastore.sasl.enabled",
	"hadoop.hive.metastore.kerberos.principal": "hive.metastore.kerberos.principal",
	"hadoop.iceberg.engine.hive.lock-enabled":  "iceberg.engine.hive.lock-enabled",
	"hadoop.fs.gs.storage.root.url":            "gcs.service.host",
}

// unreadLogins matches the Hadoop settings that say who the user is, and that icefs does not read.
var unreadLogins = regexp.MustCompile(`^hadoop\.(fs\.azure\.(account|sas)\.|fs\.gs\.auth\.|google\.cloud\.auth\.|fs\.s3a\.(bucket\..*\.)?assumed\.role\.arn$|(hadoop|fs\.s3a)\.security\.credential\.provider\.path$)`)

// sparksHadoopName returns a Hadoop setting of the whole of Spark as a catalog would name it.
func sparksHadoopName(name string) (_ string, found bool) {
	rest, isSparks := strings.CutPrefix(name, "spark.")
	if isSparks && strings.HasPrefix(rest, "hive.") {
		rest = hadoopPrefix + rest
	}
	return rest, isSparks && strings.HasPrefix(rest, hadoopPrefix)
}

// applyHadoop adds Hadoop's settings to properties. They change none that is set under Iceberg's name.
func applyHadoop(properties map[string]string, settings []setting, known []string) (warnings []string) {
	slices.SortStableFunc(settings, func(a, b setting) int { return cmp.Compare(a.rank(), b.rank()) })
	taken := map[string]string{}
	for _, s := range settings {
		name := cmp.Or(icebergNames[s.name], s.name)
		if unreadLogins.MatchString(name) && len(warnings) < maxWarnings {
			warnings = append(warnings, fmt.Sprintf("%s: ignoring this Hadoop login setting: give the store's credentials as Iceberg names them", s.where))
		}
		if isIn(known, name) {
			taken[name] = expandEnvironment(s.value)
		}
	}
	for name, value := range taken {
		properties[name] = cmp.Or(properties[name], value)
	}
	return warnings
}

// rank orders Hadoop settings so that the last counts.
func (s setting) rank() int {
	switch {
	case s.typed:
		return 2
	case s.ofSpark:
		return 0
	}
	return 1
}

var environmentReference = regexp.MustCompile(`\$\{env\.(\w+)(?::?-([^}]*))?\}`)

// expandEnvironment replaces ${env.NAME} and ${env.NAME:-DEFAULT}, as Hadoop does. One that has no value stays.
func expandEnvironment(value string) string {
	return environmentReference.ReplaceAllStringFunc(value, func(reference string) string {
		parts := environmentReference.FindStringSubmatch(reference)
		return cmp.Or(os.Getenv(parts[1]), parts[2], reference)
	})
}
