// Package conf reads the properties of --conf and --conf-file. Its errors and
// warnings never show a value or a malformed line, which may be a secret.
package conf

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	catalogPrefix = "spark.sql.catalog."
	// catalogName chooses among the catalogs of a Spark configuration.
	catalogName = "catalog-name"
)

// A setting is one line of a file, or one --conf.
type setting struct {
	catalog     string // the NAME of a spark.sql.catalog.NAME. prefix
	name, value string
	where       string
	typed       bool // given by --conf
	ofSpark     bool // a Hadoop setting for the whole of Spark
	bare        bool // has no value, so the name may be a stray secret
}

// Load reads files in order and then pairs; the last value of a name counts.
// known holds the names that mean something, and prefixes that end in ".".
// Other names are left out of properties, most of them with a warning.
func Load(files, pairs []string, known []string) (properties map[string]string, warnings []string, err error) {
	settings, err := readAll(files, pairs)
	if err != nil {
		return nil, nil, err
	}
	known = append(slices.Clip(known), catalogName)
	catalog, err := chooseCatalog(settings)
	if err != nil {
		return nil, nil, err
	}
	properties = map[string]string{}
	unknown := 0
	var hadoop []setting
	for _, s := range settings {
		switch {
		case s.catalog != "" && s.catalog != catalog, s.name == catalogName:
		case strings.HasPrefix(s.name, hadoopPrefix):
			hadoop = append(hadoop, s)
		case isIn(known, s.name):
			properties[s.name] = s.value
			if isQuoted(s.value) && len(warnings) < maxWarnings {
				warnings = append(warnings, fmt.Sprintf("%s: the quotes around the value of %.100q count as part of it, as in Java: remove them", s.where, s.name))
			}
		case isIn(javaOnly, s.name):
		default:
			suggestion := suggest(s.name, known)
			if s.typed && suggestion != "" {
				return nil, nil, fmt.Errorf("%s: unknown property %s: did you mean %s?", s.where, showName(s), suggestion)
			}
			if unknown++; unknown <= maxWarnings {
				warnings = append(warnings, warnOf(s, suggestion))
			}
		}
	}
	if unknown > maxWarnings {
		warnings = append(warnings, fmt.Sprintf("ignoring %d more unknown properties", unknown-maxWarnings))
	}
	warnings = append(warnings, applyHadoop(properties, hadoop, known)...)
	return properties, warnings, nil
}

const maxWarnings = 20

func isQuoted(value string) bool {
	return len(value) >= 2 && (value[0] == '"' || value[0] == '\'') && value[len(value)-1] == value[0]
}

func warnOf(s setting, suggestion string) string {
	warning := fmt.Sprintf("%s: ignoring the unknown property %s", s.where, showName(s))
	if suggestion != "" {
		warning += ": did you mean " + suggestion + "?"
	}
	return warning
}

// sparkLogin matches those of Spark's own settings that icefs needs too.
var sparkLogin = regexp.MustCompile(`^spark\.(kerberos\.(?:keytab|principal))$`)

// readAll returns every setting, without Spark's prefix and Spark's own settings.
func readAll(files, pairs []string) ([]setting, error) {
	var all []setting
	for _, path := range files {
		settings, err := readFile(path)
		if err != nil {
			return nil, err
		}
		all = append(all, settings...)
	}
	for i, pair := range pairs {
		where := "--conf"
		if len(pairs) > 1 {
			where = fmt.Sprintf("--conf number %d", i+1)
		}
		name, value, ok := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		if !ok || name == "" {
			return nil, fmt.Errorf("%s is not KEY=VALUE: write it so, or name a file with --conf-file", where)
		}
		all = append(all, setting{name: name, value: value, where: where, typed: true, bare: strings.Trim(value, "=") == ""})
	}
	var kept []setting
	for _, s := range all {
		if rest, ok := strings.CutPrefix(s.name, catalogPrefix); ok {
			s.catalog, s.name, ok = strings.Cut(rest, ".")
			if !ok {
				continue // it names the catalog's Java class
			}
		} else if match := sparkLogin.FindStringSubmatch(s.name); match != nil {
			s.name = match[1]
		} else if name, found := sparksHadoopName(s.name); found {
			s.name, s.ofSpark = name, true
		} else if strings.HasPrefix(s.name, "spark.") && !nearCatalogPrefix(s.name) {
			continue
		}
		kept = append(kept, s)
	}
	return kept, nil
}

// chooseCatalog returns the Spark catalog whose settings count, if there is any.
func chooseCatalog(settings []setting) (string, error) {
	var names []string
	var chosen setting
	for _, s := range settings {
		if s.catalog != "" {
			names = append(names, s.catalog)
		} else if s.name == catalogName {
			chosen = s
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	switch {
	case len(names) == 0:
		return "", nil
	case slices.Contains(names, chosen.value):
		return chosen.value, nil
	case chosen.value != "":
		return "", fmt.Errorf("%s: %s is none of the configured catalogs (%s): choose one of them", chosen.where, catalogName, listNames(names))
	case len(names) > 1:
		return "", fmt.Errorf("several catalogs are configured (%s): choose one with --conf %s=NAME", listNames(names), catalogName)
	}
	return names[0], nil
}

func listNames(names []string) string {
	const most = 20
	if len(names) > most {
		names = append(names[:most:most], "...")
	}
	return strings.Trim(fmt.Sprintf("%.64q", names), "[]")
}
