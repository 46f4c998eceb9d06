package load

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/load/design"
)

// A NewTable says what the files of a new table cannot.
type NewTable struct {
	// PartitionBy is as the user typed it.
	PartitionBy string
	Properties  map[string]string
	// Location is what the table records, or "" for its folder or its catalog's choice.
	Location string
}

// Create makes an encrypted table with the columns and the rows of plain Parquet files. where has its
// folder or its name, a Dialer and a Log, and options need a Dialer. After a failure nothing is left, unless the table may exist.
func Create(ctx context.Context, where table.Options, wanted NewTable, paths []string, options Options) (result Result, err error) {
	if options.Progress == nil {
		options.Progress = task.NoProgress{}
	}
	a := &appender{Options: options, log: where.Log}
	properties, err := wanted.AllProperties(options.MasterKeyID)
	if err != nil {
		return result, err
	}
	terms, err := design.ParsePartitioning(wanted.PartitionBy)
	if err != nil {
		return result, err
	}
	sources, err := a.findSources(ctx, paths)
	if err != nil {
		return result, err
	}
	var columns design.Columns
	sources, err = a.gatherColumns(ctx, sources, &columns)
	if err != nil {
		return result, err
	}
	schema, warnings, err := columns.Schema()
	if err != nil {
		return result, err
	}
	spec, err := design.Spec(schema, terms)
	if err != nil {
		return result, err
	}
	tx := update.NewTable(schema.JSON, spec, properties)
	if wanted.Location != "" {
		tx.Add(update.SetLocation{Location: strings.TrimRight(wanted.Location, "/")})
	}
	draft, err := commit.BeginDraft(ctx, where, tx, options.Options)
	if err != nil {
		return result, err
	}
	defer draft.Close(ctx)
	for _, warning := range warnings {
		a.log.Warn(warning)
	}
	a.commit = draft.Commit
	a.layout, err = a.checkTable(draft.Table)
	if err != nil {
		return result, err
	}
	var first *commit.NewSnapshot
	if len(sources) > 0 {
		files, err := a.writeData(ctx, sources, &result)
		if err != nil {
			return result, err
		}
		first = new(commit.OnMain(draft.Table.Meta(), "append"))
		first.Add = []commit.Added{{Layout: a.layout, Files: files}}
	}
	result.Result, err = draft.Create(ctx, first)
	return result, err
}

// gatherColumns returns the sources that have rows.
func (a *appender) gatherColumns(ctx context.Context, sources []source, columns *design.Columns) (withRows []source, err error) {
	describe := func(s source) (design.File, error) {
		src, err := a.open(ctx, s)
		if err != nil {
			return design.File{}, err
		}
		defer func() { _ = src.Close() }()
		src.progress = task.NoProgress{}
		file, err := s.parse(src)
		if err != nil {
			return design.File{}, err
		}
		return design.Describe(file, s.name, s.location)
	}
	err = task.Ordered(slices.Values(sources), workers(), describe, func(s source, file design.File, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		if file.Rows > 0 {
			withRows = append(withRows, s)
		}
		return columns.Add(file)
	})
	return withRows, err
}

var (
	// Java keeps these elsewhere in a metadata file, or works them out.
	reservedProperty = regexp.MustCompile(`^(uuid|snapshot-count|current-schema|current-snapshot-.*|default-partition-spec|default-sort-order)$`)
	// Java's commits fail on one of these that is no number, and it takes any other word than true for false.
	numberProperty  = regexp.MustCompile(`^(write|read|commit|history)\..*(-bytes|-ms|-versions-max|-to-merge|-to-keep|num-retries|split\.target-size)$`)
	booleanProperty = regexp.MustCompile(`^(write|read|commit|gc)(\..*)?\.enabled$`)
)

// AllProperties checks the user's, and adds those that every new table has.
func (n NewTable) AllProperties(masterKeyID string) (map[string]string, error) {
	all := map[string]string{tablemeta.MasterKeyProperty: masterKeyID, "write.parquet.compression-codec": "zstd"}
	for _, name := range slices.Sorted(maps.Keys(n.Properties)) {
		value := n.Properties[name]
		_, notNumber := strconv.ParseInt(value, 10, 64)
		switch {
		case name == "format-version" && value == "3":
		case name == "format-version":
			return nil, fault.Usagef("an encrypted table has format version 3: leave out --property format-version")
		case name == tablemeta.MasterKeyProperty && value != masterKeyID:
			return nil, fault.Usagef("--property names the master key %q, and --key-id %q: leave out the property", value, masterKeyID)
		case reservedProperty.MatchString(name):
			return nil, fault.Usagef("Iceberg keeps the property %s for itself: leave it out", name)
		case numberProperty.MatchString(name) && notNumber != nil:
			return nil, fault.Usagef("engines read the property %s only as a whole number without a unit, not as %q", name, value)
		case booleanProperty.MatchString(name) && !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false"):
			return nil, fault.Usagef("the property %s is true or false, not %q", name, value)
		default:
			all[name] = value
		}
	}
	return all, nil
}
