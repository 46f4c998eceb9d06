package main

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"icefs/cache"
	"icefs/internal/base/logging"
	"icefs/internal/base/memory"
	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree"
)

// tableFlags are the flags of every command that opens a table.
type tableFlags struct {
	keyFile   string
	mappings  []string
	confPairs []string
	confFiles []string
	catalog   string
	history   bool
	verbose   bool
	// Only some commands have these.
	keyID     string
	logFile   string
	showKeys  bool
	snapshot  string
	cacheSize byteSize
	// examines is set for a command that reports on a table which the catalog disowns, where others refuse it.
	examines bool

	log          *logging.Log
	dialer       *store.Dialer
	mountpoint   string
	properties   map[string]string
	catalogTable *catalog.Table
}

const tableHelp = `TABLE is a table's folder or one of its metadata files, on a disk or under s3://;
or namespace.table with --catalog.`

func addTableFlags(command *cobra.Command) *tableFlags {
	f := &tableFlags{cacheSize: 64 << 20, examines: slices.Contains([]string{"verify", "log", "explain"}, command.Name())}
	flags := command.Flags()
	flags.StringVar(&f.keyFile, "key-file", "", "JSON `FILE` of master key id to base64 key")
	flags.StringArrayVar(&f.mappings, "map", nil, "read what the table records under one prefix from another: `RECORDED=ACTUAL` (repeatable)")
	flags.StringArrayVar(&f.confPairs, "conf", nil, "a KMS, S3 or catalog property, named as in Spark: `KEY=VALUE` (repeatable)")
	flags.StringArrayVar(&f.confFiles, "conf-file", nil, "a `FILE` of such properties (repeatable)")
	flags.StringVar(&f.catalog, "catalog", "", "find TABLE in a catalog of this `TYPE`: rest, glue or hive")
	_ = command.RegisterFlagCompletionFunc("catalog", cobra.FixedCompletions([]string{"rest", "glue", "hive"}, cobra.ShellCompDirectiveNoFileComp))
	flags.BoolVar(&f.history, "history", false, "also read older metadata files, for expired snapshots and lost keys")
	for _, name := range []string{"key-file", "map", "conf", "conf-file", "catalog", "history"} {
		_ = flags.SetAnnotation(name, carriedFlag, nil) // fails only for an unknown flag
	}
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "log details")
	return f
}

func (f *tableFlags) addSnapshotFlag(command *cobra.Command) {
	command.Flags().StringVar(&f.snapshot, "snapshot", "", "only this snapshot: an `ID|REF`")
}

func (f *tableFlags) addShowKeysFlag(command *cobra.Command) {
	command.Flags().BoolVar(&f.showKeys, "show-keys", false, "show file keys in .icefs/json, in base64")
}

func (f *tableFlags) logger() *slog.Logger {
	if f.log == nil {
		level := slog.LevelInfo
		if f.verbose {
			level = slog.LevelDebug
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

func (f *tableFlags) open(ctx context.Context, name string) (*table.Table, error) {
	options, err := f.options(ctx, name)
	if err != nil {
		return nil, err
	}
	memory.Tighten()
	t, err := table.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	if t.Source.Discovered {
		options.Log.Info(fmt.Sprintf("using %s (%s)", t.Source.Name, t.Source.How))
	}
	return t, nil
}

// openIndexed is open for a command that needs every manifest.
func (f *tableFlags) openIndexed(ctx context.Context, name string) (*table.Table, error) {
	t, err := f.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return t, awaitIndex(ctx, t)
}

func (f *tableFlags) openTree(ctx context.Context, name string) (*tree.Tree, error) {
	t, err := f.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return f.newTree(t), nil
}

func (f *tableFlags) newTree(t *table.Table) *tree.Tree {
	blocks := cache.New(int64(f.cacheSize))
	memory.Exempt(func() int64 { return blocks.Stats().Bytes })
	return tree.New(t, tree.Options{
		Cache: blocks, Mountpoint: f.mountpoint, ShowKeys: f.showKeys,
		RecentErrors: f.log.Recent, LogFile: f.logFile, StoreCounts: f.dialer.Counts,
	})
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
	return nil
}
