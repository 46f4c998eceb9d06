// Bench measures icefs beside its peers in one run, and prints Markdown. Start it with bench/run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

const defaultMebibytes = 512

type benchmark struct {
	name, summary string
	run           func(context.Context, *env, *report) error
}

// benchmarks run in this order.
var benchmarks = []benchmark{
	{"read", "reads a large AGS1 file and a large Parquet file, beside gocryptfs", benchRead},
	{"random", "reads 4 KiB at random in a large file, beside rclone crypt and gocryptfs", benchRandom},
	{"files", "lists 100,000 files and reads 10,000 small ones, beside gocryptfs", benchFiles},
	{"write", "writes 1 GiB sequentially and syncs it, beside gocryptfs", benchWrite},
	{"verify", "verifies a table of one large AGS1 or Parquet file, beside sha256sum", benchVerify},
	{"duckdb", "aggregates a large table with DuckDB through a mount, beside its exported copy", benchDuckDB},
	{"s3", "reads from an S3 that answers 30 ms late, beside rclone crypt", benchS3},
	{"requests", "queries a table of 300 commits in that S3 with PyIceberg, beside its plain copy", benchRequests},
	{"stores", "reads from Google Cloud Storage, Azure and HDFS, beside S3", benchStores},
	{"rows", "prints and searches 4 million rows, beside DuckDB", benchRows},
	{"json", "prints nested rows, and reads .icefs/rows and .icefs/json, beside DuckDB", benchJSON},
	{"search", "finds many values and writes CSV and Parquet, beside DuckDB; compares wide and long tables with smaller ones", benchSearch},
	{"filters", "filters, finds and compares rows, beside DuckDB", benchFilters},
	{"library", "reads rows as Arrow records through the Go package, beside DuckDB", benchLibrary},
	{"load", "converts and splits 1 GiB of Parquet, beside DuckDB", benchLoad},
	{"engines", "has DuckDB insert 1 GiB, and single rows, through a mount, beside a plain table", benchEngines},
	{"compact", "compacts 1 GiB in 1,000 files, beside DuckDB and Spark", benchCompact},
	{"copy", "encrypts and exports tables of large and of small files, beside cp and sync", benchCopy},
	{"upkeep", "creates, erases and expires, beside DuckDB and at ten times the size under a memory cap", benchUpkeep},
	{"warehouse", "mounts and reads 1,000 small tables, beside fewer", benchWarehouse},
	{"million", "lists, mounts, mends and expires a table of 1,000,000 files, beside Java's planning", benchMillion},
	{"growth", "compares many snapshots, many keys and a 5 GB file with a tenth of each", benchGrowth},
	{"readers", "checks 64 readers over ten times the cache for bytes, memory and leaks", benchReaders},
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	var e env
	flag.StringVar(&e.root, "root", ".", "the repository's `folder`")
	flag.IntVar(&e.runs, "runs", 5, "times to take each measurement")
	flag.IntVar(&e.mebibytes, "mib", defaultMebibytes, "size of the large files, in MiB; search's tables follow it")
	flag.Usage = usage
	flag.Parse()

	var chosen []benchmark
	for _, name := range flag.Args() {
		i := slices.IndexFunc(benchmarks, func(b benchmark) bool { return b.name == name })
		if i < 0 {
			usageError("there is no benchmark named %q", name)
		}
		chosen = append(chosen, benchmarks[i])
	}
	if chosen == nil {
		chosen = benchmarks
	}
	if e.runs < 1 || e.mebibytes < 1 {
		usageError("-runs and -mib must be at least 1")
	}
	if err := runAll(&e, chosen); err != nil {
		log.Fatal(err)
	}
}

func runAll(e *env, chosen []benchmark) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := e.makeFolders(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(e.scratch)) }()
	if err := e.findIcefs(ctx); err != nil {
		return err
	}
	fmt.Printf("%s. Medians of %d runs.\n", hardware(), e.runs)
	for _, b := range chosen {
		var r report
		if err := b.run(ctx, e, &r); err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
		fmt.Printf("\n## %s\n\n%s", b.name, r.markdown())
	}
	return nil
}

func usage() {
	fmt.Fprint(os.Stderr, "usage: bench/run [flags] [NAME...]\n\n")
	for _, b := range benchmarks {
		fmt.Fprintf(os.Stderr, "  %-9s %s\n", b.name, b.summary)
	}
	fmt.Fprintln(os.Stderr)
	flag.PrintDefaults()
	fmt.Fprintln(os.Stderr, "\nICEFS names the binary to measure. Without it, cmd/icefs is built.")
}

func usageError(format string, args ...any) {
	log.Printf(format, args...)
	usage()
	os.Exit(2)
}
