package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"icefs/internal/base/text"
	"icefs/internal/inspect/info"
	"icefs/internal/scan"
	"icefs/internal/table"
	"icefs/internal/write/compact"
	"icefs/internal/write/expire"
)

func newInfoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "info TABLE",
		Short: "Describe a table: its columns, partitions, refs, sizes, keys and properties",
		Long: `Info describes a table. It needs no key for what metadata.json says. With one, it
also reads the snapshot's manifests, for the size of each partition. Rows are
counted before deletes. It reads no data: verify does that. A property that
looks like a secret is hidden. It says when compact or expire is due.

With -r it prints a line for each table, under a name that every command takes.

` + tableHelp,
		Example: `  icefs info warehouse/orders
  icefs info warehouse/orders --key-file keys.json --json | jq '.partitions[]'`,
		Args: needs("TABLE"),
	}
	f := addTableFlags(command, examines)
	f.options.KeyOptional = true
	f.addSnapshotFlag(command)
	f.addRecursiveFlag(command)
	asJSON := command.Flags().Bool("json", false, "print one JSON object for the table")
	command.RunE = func(command *cobra.Command, args []string) error {
		if f.recursive {
			return describeWarehouse(command.Context(), f, args[0], *asJSON)
		}
		t, err := f.open(command.Context(), args[0])
		if err != nil {
			if *asJSON && isA[table.OpenError](err) {
				_ = printJSONLines([]*info.Report{info.Failed(args[0], err)}) // err matters more
			}
			return err
		}
		defer t.Close()
		report := info.Describe(command.Context(), args[0], t)
		if err := command.Context().Err(); err != nil {
			return err
		}
		report.Due = upkeepDue(t)
		if *asJSON {
			return cmp.Or(printJSONLines([]*info.Report{report}), report.Err)
		}
		return cmp.Or(printInfo(report), report.Err)
	}
	return command
}

// upkeepDue suggests only what icefs could do to the table.
func upkeepDue(t *table.Table) map[string]string {
	due := map[string]string{}
	if reason := compact.Due(t.Meta()); reason != "" && t.Meta().MasterKeyID() != "" {
		due["compact"] = reason
	}
	if count := expire.Due(t, time.Now()); count > 0 {
		due["expire"] = text.Count(count, "snapshot") + " past the table's retention"
	}
	return due
}

func printInfo(r *info.Report) error {
	overview := newGrid("")
	overview.style = func(_ []string, column int) colour { return []colour{bold, noColour}[column] }
	return cmp.Or(
		printSection(overview, facts(r), func(fact [2]string) []string { return fact[:] }),
		printColumns(r.Columns),
		printSection(newGrid("", "REF", "TYPE", "SNAPSHOT", "TIME (UTC)"), r.Refs, func(ref info.Ref) []string {
			return []string{ref.Name, ref.Type, fmt.Sprint(ref.SnapshotID), timeOrDash(ref.Time)}
		}),
		printSection(newGrid("lllrr", "KEK", "MASTER KEY", "MADE (UTC)", "AGE (DAYS)", "SNAPSHOTS"), r.KEKs, func(kek info.KEK) []string {
			return []string{kek.KeyID, kek.MasterKeyID, timeOrDash(kek.Created), orDash(kek.AgeDays), fmt.Sprint(kek.Snapshots)}
		}),
		printSection(newGrid("lrrrr", "PARTITION", "ROWS", "SIZE", "DATA FILES", "DELETE FILES"), r.Partitions, partitionRow),
		printSection(newGrid("", "PROPERTY", "VALUE"), slices.Sorted(maps.Keys(r.Properties)), func(name string) []string {
			return []string{name, shortened(r.Properties[name])}
		}),
	)
}

func printColumns(columns []info.Column) error {
	header := []string{"ID", "COLUMN", "TYPE", "NULLS"}
	if slices.ContainsFunc(columns, func(c info.Column) bool { return len(c.FormerNames) > 0 }) {
		header = append(header, "FORMERLY")
	}
	return printSection(newGrid("r", header...), columns, func(c info.Column) []string {
		nulls := map[bool]string{true: "required", false: "optional"}[c.Required]
		return []string{fmt.Sprint(c.ID), c.Name, c.Type, nulls, strings.Join(c.FormerNames, ", ")}
	})
}

// shortened keeps a value such as a name mapping from filling the screen.
func shortened(value string) string {
	const most = 200
	if utf8.RuneCountInString(value) <= most {
		return value
	}
	return fmt.Sprintf("%.*s... (--json has all of it)", most, value)
}

func partitionRow(p *scan.PartitionSize) []string {
	var values []string
	for _, c := range cellsOf(p.Cells) {
		values = append(values, c.column+"="+c.text)
	}
	name := cmp.Or(strings.Join(values, "/"), "(unpartitioned)")
	return []string{name, fmt.Sprint(p.Records), bytesOrDash(&p.Bytes), fmt.Sprint(p.DataFiles), fmt.Sprint(p.DeleteFiles)}
}

// printSection prints a row for each item, or nothing if there is none. An empty line comes before a header.
func printSection[T any](g *grid, items []T, row func(T) []string) error {
	if len(items) == 0 {
		return nil
	}
	if g.hasHeader {
		fmt.Println()
	}
	for _, item := range items {
		_ = g.add(row(item)...) // flush reports a failure
	}
	return g.flush()
}

func facts(r *info.Report) [][2]string {
	encryption := "none"
	if *r.Encrypted {
		encryption = fmt.Sprintf("master key %s; %s", orDash(r.MasterKeyID), text.Count(*r.UnusedKeys, "unused key"))
		if *r.PlaintextSnapshots > 0 {
			encryption += "; " + text.Count(*r.PlaintextSnapshots, "snapshot") + " without a key"
		}
	} else if r.MasterKeyID != nil {
		encryption = "none: its writers ignored the master key " + *r.MasterKeyID
	}
	var partitioning []string
	for _, field := range r.Partitioning {
		if field.Transform == "identity" {
			partitioning = append(partitioning, field.Source)
		} else {
			partitioning = append(partitioning, field.Transform+"("+field.Source+")")
		}
	}
	size := "no snapshot"
	if s := r.Size; s != nil {
		size = fmt.Sprintf("%s; rows: %s; data files: %s; delete files: %s", bytesOrDash(s.Bytes), orDash(s.Records), orDash(s.DataFiles), orDash(s.DeleteFiles))
		if orDash(r.SnapshotID) != orDash(r.CurrentSnapshotID) {
			size += "; in snapshot " + orDash(r.SnapshotID)
		}
	}
	all := [][2]string{
		{"UUID", orDash(r.UUID)},
		{"Location", orDash(r.Location)},
		{"Metadata", *r.Metadata},
		{"Format", fmt.Sprint("version ", *r.FormatVersion)},
		{"Updated", timeOrDash(r.LastUpdated)},
		{"Encryption", encryption},
		{"Snapshots", fmt.Sprintf("%d; current: %s", *r.Snapshots, orDash(r.CurrentSnapshotID))},
		{"Partitioning", cmp.Or(strings.Join(partitioning, ", "), "none")},
		{"Size", size},
	}
	for _, command := range slices.Sorted(maps.Keys(r.Due)) {
		all = append(all, [2]string{"Due", "icefs " + command + ": " + r.Due[command]})
	}
	return all
}

func timeOrDash(at *time.Time) string {
	if at == nil {
		return "-"
	}
	return at.Format(table.TimeLayout)
}

func bytesOrDash(size *int64) string {
	if size == nil {
		return "-"
	}
	return humanize.IBytes(uint64(*size))
}
