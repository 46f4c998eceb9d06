// Bench measures icefs beside its peers in one run, and prints Markdown. Start it with bench/run.
//
// Each benchmark is one file that calls register from its init function.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

type benchmark struct {
	summary string
	run     func(context.Context, *env, *report) error
}

var benchmarks = map[string]benchmark{}

func register(name, summary string, run func(context.Context, *env, *report) error) {
	benchmarks[name] = benchmark{summary, run}
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	var e env
	flag.StringVar(&e.root, "root", ".", "the repository's `folder`")
	flag.IntVar(&e.runs, "runs", 5, "times to take each measurement")
	flag.IntVar(&e.mebibytes, "mib", 512, "size of the large files, in MiB")
	flag.Usage = usage
	flag.Parse()

	names := flag.Args()
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(benchmarks))
	}
	for _, name := range names {
		if _, ok := benchmarks[name]; !ok {
			usageError("there is no benchmark named %q", name)
		}
	}
	if e.runs < 1 || e.mebibytes < 1 {
		usageError("-runs and -mib must be at least 1")
	}
	if err := runAll(&e, names); err != nil {
		log.Fatal(err)
	}
}

func runAll(e *env, names []string) (err error) {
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
	for _, name := range names {
		var r report
		if err := benchmarks[name].run(ctx, e, &r); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		fmt.Printf("\n## %s\n\n%s", name, r.markdown())
	}
	return nil
}

func usage() {
	fmt.Fprint(os.Stderr, "usage: bench/run [flags] [NAME...]\n\n")
	for _, name := range slices.Sorted(maps.Keys(benchmarks)) {
		fmt.Fprintf(os.Stderr, "  %-8s %s\n", name, benchmarks[name].summary)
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
