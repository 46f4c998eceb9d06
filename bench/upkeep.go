package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
)

// memoryCap is the most that the runs at ten times the size may allocate. The kernel refuses them more.
const memoryCap = 512 * mib

const erasedItem = "item 7"

// rewriteRows takes input files, a condition, an output file, and whether the time includes loading DuckDB. It gives the number of rows.
const rewriteRows = bareDuckDB + `
if sys.argv[4] != "true":
    db.execute("select ?", ["the first parameter loads Python modules"])
    start = time.perf_counter()
[(result,)] = db.execute(f"copy (from read_parquet($1) where {sys.argv[2]}) to $2 (format parquet, compression zstd)", [sys.argv[1], sys.argv[3]]).fetchall()
`

func benchUpkeep(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, fmt.Sprintf("The orders are those of `rows`, and every file has rows to erase; DuckDB writes the same rows to a plain zstd file, "+
		"and its start counts only for the small table. Each expired snapshot has a list, a manifest and a file of its own, "+
		"and the runs at ten times the size are single ones under `ulimit -d` of %d MiB.", memoryCap/mib))
	if _, _, err := compareUpkeep(ctx, e, r, 1000, true); err != nil {
		return err
	}
	o, usual, err := compareUpkeep(ctx, e, r, 500_000*e.mebibytes/defaultMebibytes, false)
	if err != nil {
		return err
	}
	if err := compareTenfoldUpkeep(ctx, e, r, o, usual); err != nil {
		return err
	}
	return compareExpiries(ctx, e, r)
}

// samples are the runs of one command.
type samples struct{ seconds, peaks []float64 }

// take runs icefs, under the cap if told to.
func (s *samples) take(ctx context.Context, e *env, capped bool, args ...string) error {
	command := append([]string{e.icefs}, args...)
	if capped {
		command = append([]string{"sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$0" "$@"`, memoryCap>>10)}, command...)
	}
	settle()
	t, err := timed(ctx, "", command[0], command[1:]...)
	s.seconds, s.peaks = append(s.seconds, t.seconds), append(s.peaks, t.peakMiB)
	return err
}

// addTenfold compares the runs at ten times the size with the usual ones.
func (r *report) addTenfold(measure string, tenfold, usual samples) {
	const peer = "a tenth of the size"
	r.add(row{measure: measure, unit: "s", peerName: peer, icefs: tenfold.seconds, peer: usual.seconds, atMost: 10})
	r.add(row{measure: "Its peak memory", unit: "MiB", peerName: peer, icefs: tenfold.peaks, peer: usual.peaks})
}

// upkeepSamples are of making a table and erasing from it, which must leave rowsLeft.
type upkeepSamples struct {
	create, erase samples
	rowsLeft      int
}

func (u *upkeepSamples) take(ctx context.Context, e *env, input, keyFile string, capped bool) error {
	table := filepath.Join(e.scratch, "upkeep")
	defer func() { _ = os.RemoveAll(table) }()
	if err := warm(input); err != nil {
		return err
	}
	if err := u.create.take(ctx, e, capped, "create", table, "--from", input, "--key-id", masterKeyID, "--key-file", keyFile); err != nil {
		return err
	}
	if err := u.erase.take(ctx, e, capped, "erase", table, "item="+erasedItem, "--apply", "--key-file", keyFile); err != nil {
		return err
	}
	_, err := e.command(ctx, u.rowsLeft, nil, "rows", table, "--columns", "item", "--key-file", keyFile)()
	return err
}

func compareUpkeep(ctx context.Context, e *env, r *report, rowsEach int, isSmall bool) (o *orders, ours upkeepSamples, err error) {
	label := fmt.Sprintf("%g million rows", float64(orderFiles*rowsEach)/1e6)
	if isSmall {
		label = fmt.Sprint(orderFiles*rowsEach, " rows")
	}
	log.Print("upkeep: ", label)
	if o, err = e.writeOrders(ctx, rowsEach); err != nil {
		return nil, ours, err
	}
	create := r.add(row{measure: "`icefs create`, " + label, unit: "s", peerName: "DuckDB, plain", atMost: 1})
	erase := r.add(row{measure: "`icefs erase`, " + label, unit: "s", peerName: "DuckDB, plain", atMost: 1.5})
	duckDB := func(times *row, condition string) (rows int, err error) {
		output := filepath.Join(e.scratch, "rewritten.parquet")
		seconds, result, err := e.python(ctx, rewriteRows, o.plain, condition, output, fmt.Sprint(isSmall))
		if err = errors.Join(err, os.Remove(output)); err != nil {
			return 0, err
		}
		times.peer = append(times.peer, seconds)
		return strconv.Atoi(result)
	}
	for range e.runs {
		if _, err := duckDB(create, "true"); err != nil {
			return nil, ours, err
		}
		if ours.rowsLeft, err = duckDB(erase, "item != '"+erasedItem+"'"); err != nil {
			return nil, ours, err
		}
		if err := ours.take(ctx, e, filepath.Dir(o.plain), o.keyFile, false); err != nil {
			return nil, ours, err
		}
	}
	create.icefs, erase.icefs = ours.create.seconds, ours.erase.seconds
	return o, ours, nil
}

func compareTenfoldUpkeep(ctx context.Context, e *env, r *report, o *orders, usual upkeepSamples) error {
	log.Print("upkeep: ten times the rows")
	input := filepath.Join(e.scratch, "tenfold")
	defer func() { _ = os.RemoveAll(input) }()
	for i := range 10 {
		if err := os.CopyFS(filepath.Join(input, fmt.Sprint(i)), os.DirFS(filepath.Dir(o.plain))); err != nil {
			return err
		}
	}
	tenfold := upkeepSamples{rowsLeft: 10 * usual.rowsLeft}
	if err := tenfold.take(ctx, e, input, o.keyFile, true); err != nil {
		return err
	}
	r.addTenfold("`icefs create`, ten times the rows", tenfold.create, usual.create)
	r.addTenfold("`icefs erase`, ten times the rows", tenfold.erase, usual.erase)
	return nil
}

func compareExpiries(ctx context.Context, e *env, r *report) error {
	snapshots := max(1000*e.mebibytes/defaultMebibytes, 20)
	var small, usual, tenfold samples
	for range e.runs {
		if err := errors.Join(small.expire(ctx, e, snapshots/10, false), usual.expire(ctx, e, snapshots, false)); err != nil {
			return err
		}
	}
	if err := tenfold.expire(ctx, e, 10*snapshots, true); err != nil {
		return err
	}
	r.addTenfold(fmt.Sprintf("`icefs expire --apply`, %d snapshots", snapshots), usual, small)
	r.addTenfold(fmt.Sprintf("`icefs expire --apply`, %d snapshots", 10*snapshots), tenfold, usual)
	return nil
}

// expire removes all snapshots but the last from a new table.
func (s *samples) expire(ctx context.Context, e *env, snapshots int, capped bool) error {
	log.Printf("upkeep: expiring %d snapshots", snapshots)
	table, err := e.synthesize(ctx, func(s *synthetic) error { return s.overwrite(ctx, snapshots) })
	if err != nil {
		return err
	}
	defer table.remove()
	if err := s.take(ctx, e, capped, "expire", table.folder, "--older-than", "0s", "--apply", "--key-file", table.keyFile); err != nil {
		return err
	}
	left, err := filesIn(filepath.Join(table.folder, "data"))
	if err == nil && len(left) != 1 {
		err = fmt.Errorf("expire left %d data files, not one", len(left))
	}
	return err
}
