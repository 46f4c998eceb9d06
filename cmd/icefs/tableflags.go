package main

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"icefs/cmd/icefs/internal/conf"
	"icefs/internal/base/fault"
	"icefs/internal/base/logging"
	"icefs/internal/catalog"
	"icefs/internal/connect"
	"icefs/internal/format/spell"
	"icefs/internal/store"
	"icefs/internal/store/stores"
	"icefs/kms"
)

// tableFlags are the flags of every command that opens a table.
type tableFlags struct {
	// options receives the flags that need no parsing.
	options   connect.Options
	mappings  []string
	accepted  []string
	confPairs []string
	confFiles []string
	verbose   bool
	noKey     bool
	recursive bool
	purpose   purpose

	log *logging.Log
}

// A purpose is what a command does with its table, which decides how far that must be trusted.
type purpose int

const (
	// reads refuses a metadata file that the catalog disowns.
	reads purpose = iota
	// examines reports on such a file.
	examines
	// commits is as reads, and takes a mount to stand for its table's latest commit.
	commits
)

const snapshotHelp = `A snapshot is named by a branch, a tag, its id or a unique start of that. Add ~N
to go N commits back, as in main~1.`

const tableHelp = `TABLE is a table's folder or one of its metadata files, on a disk or under s3://,
gs://, abfss:// or hdfs://; or with --catalog namespace.table or namespace/table.`

func addTableFlags(command *cobra.Command, purpose purpose) *tableFlags {
	f := &tableFlags{purpose: purpose}
	f.options.OpenMismatched = purpose == examines
	f.options.ToWrite = purpose == commits
	command.ValidArgsFunction = f.completeArguments
	flags := command.Flags()
	flags.StringArrayVar(&f.options.KeyFiles, "key-file", nil, "JSON `FILE` of master key id to base64 key (repeatable; default $ICEFS_KEY_FILE)")
	flags.StringArrayVar(&f.mappings, "map", nil, "read what the table records under one prefix from another: `RECORDED=ACTUAL` (repeatable)")
	flags.StringArrayVar(&f.confPairs, "conf", nil, "a KMS, store or catalog property, named as in Spark: `KEY=VALUE` (repeatable)")
	flags.StringArrayVar(&f.confFiles, "conf-file", nil, "a `FILE` of such properties (repeatable; default $ICEFS_CONF_FILE)")
	flags.StringVar(&f.options.CatalogKind, "catalog", "", "find TABLE in a catalog of this `TYPE`: rest, glue or hive")
	_ = command.RegisterFlagCompletionFunc("catalog", cobra.FixedCompletions([]string{"rest", "glue", "hive"}, cobra.ShellCompDirectiveNoFileComp))
	flags.BoolVar(&f.options.History, "history", false, "also read older metadata files, for expired snapshots and lost keys")
	flags.StringSliceVar(&f.accepted, "accept", nil, "go on despite this `DOUBT`: newer-metadata or plaintext-snapshot (repeatable)")
	_ = command.RegisterFlagCompletionFunc("accept", cobra.FixedCompletions([]string{string(fault.NewerMetadata), string(fault.PlaintextSnapshot)}, cobra.ShellCompDirectiveNoFileComp))
	for _, name := range []string{"key-file", "map", "conf", "conf-file", "catalog", "history", "accept"} {
		_ = flags.SetAnnotation(name, carriedFlag, nil) // fails only for an unknown flag
	}
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "log details")
	return f
}

func (f *tableFlags) addSnapshotFlag(command *cobra.Command) {
	command.Flags().StringVar(&f.options.Snapshot, "snapshot", "", "only this snapshot: an `ID|REF`, or the start of an id; add ~N to go N commits back")
	_ = command.RegisterFlagCompletionFunc("snapshot", f.completing(snapshotsAndRefs))
	addAsOfFlag(command, &f.options.AsOf, "only the snapshot that was current at")
	command.MarkFlagsMutuallyExclusive("snapshot", "as-of")
}

func addAsOfFlag(command *cobra.Command, at **time.Time, usage string) {
	command.Flags().Func("as-of", usage+" this `TIME`: RFC 3339, \"2026-03-01 14:00\" or a date; local unless it has a zone", func(text string) error {
		parsed, err := spell.ParseTime(text, time.Local)
		*at = &parsed
		return err
	})
	_ = command.RegisterFlagCompletionFunc("as-of", cobra.NoFileCompletions)
}

func (f *tableFlags) addShowKeysFlag(command *cobra.Command) {
	command.Flags().BoolVar(&f.options.ShowKeys, "show-keys", false, "show file keys in .icefs/json, in base64")
}

func (f *tableFlags) addKeyIDFlag(command *cobra.Command, usage string) {
	command.Flags().StringVar(&f.options.KeyID, "key-id", "", usage)
}

func (f *tableFlags) logger() *slog.Logger {
	if f.log == nil {
		level := slog.LevelInfo
		if f.verbose {
			level = slog.LevelDebug
		} else if quiet {
			level = slog.LevelWarn
		}
		f.log = logging.New(level, func(entry logging.Entry) {
			if entry.Level >= slog.LevelWarn {
				entry.Message = "warning: " + entry.Message
			}
			tell("%s", entry.Message)
		})
	}
	return f.log.Logger()
}

// parse completes the options. It reads each --conf-file only once, since one can be a pipe.
func (f *tableFlags) parse() (connect.Options, error) {
	f.options.Log = f.logger()
	if f.options.Properties == nil {
		f.options.KeyFiles = connect.NamedFiles(f.options.KeyFiles)
		if file := os.Getenv("ICEFS_KEY_FILE"); file != "" && len(f.options.KeyFiles) == 0 {
			f.options.KeyFiles = []string{file}
		}
		if file := os.Getenv("ICEFS_CONF_FILE"); file != "" && f.confFiles == nil {
			f.confFiles = []string{file}
		}
		properties, err := f.loadProperties(f.confFiles, f.confPairs)
		if err != nil {
			return f.options, err
		}
		f.options.Properties = properties
	}
	options := f.options
	if f.noKey {
		options.KMS, options.KeyOptional = noKMS{}, true
	}
	for _, text := range f.mappings {
		mapping, err := store.ParseMapping(text)
		if err != nil {
			return options, fault.UsageError{Err: err}
		}
		options.Mappings = append(options.Mappings, mapping)
	}
	var err error
	options.Accept, err = connect.ParseDoubts(f.accepted)
	return options, err
}

func (f *tableFlags) loadProperties(files, pairs []string) (map[string]string, error) {
	properties, warnings, err := conf.Load(files, pairs, slices.Concat(kms.PropertyNames(), stores.PropertyNames(), catalog.PropertyNames))
	if err != nil {
		return nil, fault.UsageError{Err: err}
	}
	for _, warning := range warnings {
		f.logger().Warn(warning)
	}
	return properties, nil
}

func (f *tableFlags) addRecursiveFlag(command *cobra.Command) {
	command.Flags().BoolVarP(&f.recursive, "recursive", "r", false, "take every table beneath TABLE: a folder, or with --catalog a namespace or '*'")
}

// byteSize is a flag such as 256MiB.
type byteSize int64

func (s *byteSize) Type() string   { return "size" }
func (s *byteSize) String() string { return humanize.IBytes(uint64(*s)) }

func (s *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64/2 {
		return fmt.Errorf("write a size such as 256MiB or 2GiB")
	}
	*s = byteSize(size)
	if size == 0 { // in the options, 0 asks for the default
		*s = -1
	}
	return nil
}
