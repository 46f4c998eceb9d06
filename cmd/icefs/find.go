package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/format/spell"
	"icefs/internal/scan"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
)

func newFindCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "find TABLE [COND...]",
		Short: "Show every place where a table still holds matching data",
		Long: `Find searches every file of every snapshot, expired ones too, whether or not a
row has been deleted. For each row it says which commit added and deleted it,
and which snapshots and refs still have it. It also shows the delete files,
bounds, partition values and folder names that hold the value or its start. A
column goes by any name that it ever had. Other files in the table's folder are
searched too, if they are text, Parquet or Avro.

It exits with 0 if the search was complete, found or not. Otherwise it names what
it could not search, or its doubt, and exits with 1. With -r, a table that lacks
the column is named and passed over.

Each place has a kind:
  row                       a stored row, also in an orphan
  equality-delete           a row of a delete file, as is position-delete
  bound, partition          a value in a manifest, a list or a statistics file
  folder, summary           a partition's name, as a folder or in a summary
  setting, summary          a property, a default, a ref's name or a note that
                            contains a value of six characters or more
  written-file, stray-file  a file that a mount wrote, or another in the folder

In a text file, a number, a date or a time is a hit if any way of reading it
matches, as with 1.234,50 or 04/05/2025. Text cannot rule out a null, a boolean,
bytes, a comparison of two columns, or an order or a negation of strings, so
without a hit such a condition leaves the search incomplete. A file that nothing
names and no key opens is only counted.

The FILE of --values-from is UTF-8 or UTF-16, of at most 64 MiB. Blank lines,
CSV's quotes and the column's name as a heading are dropped.

` + conditionHelp + "\n\n" + tableHelp,
		Example: `  icefs find warehouse/orders customer_id=customer-0003 --key-file keys.json
  icefs find warehouse/customers --any ada@example.com -i --key-file keys.json --json
  icefs find warehouse -r customer_id --values-from ids.txt --fail-if-found --key-file keys.json`,
	}
	f := addTableFlags(command, reads)
	f.addRecursiveFlag(command)
	run := &findRun{command: command, sought: addSearchFlags(command)}
	command.Flags().BoolVar(&run.asJSON, "json", false, "print one JSON object for each place")
	command.Flags().BoolVar(&run.quick, "quick", false, "skip the files that bounds and partition values rule out, though writers get those wrong")
	failIfFound := command.Flags().Bool("fail-if-found", false, "exit with 5 if the search was complete and found anything")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		run.request, err = run.sought.request(args[1:], f.recursive)
		if err != nil {
			return err
		}
		f.options.History = true
		err = f.forTables(command.Context(), args[0], run.search)
		if f.recursive && run.searched > 0 && !run.asJSON {
			summarize("Searched %s, with matches in %d%s.", text.Count(run.searched, "table"), len(run.holders), nameSome(run.holders))
		}
		err = run.misfits.end(f.recursive, err)
		if err == nil && *failIfFound && len(run.holders) > 0 {
			return exitStatus(exitFound)
		}
		return err
	}
	return command
}

// A findRun is one search, of one table or of many.
type findRun struct {
	command       *cobra.Command
	sought        *searchFlags
	request       filter.Request
	asJSON, quick bool

	misfits  misfits
	searched int
	// holders are the tables with a hit.
	holders []string
}

func (r *findRun) search(at target, t *table.Table) error {
	r.misfits.opened++
	if err := awaitIndex(r.command.Context(), t); err != nil {
		return err
	}
	if err := r.sought.checkHeading(t); err != nil {
		return r.misfits.note(at, err)
	}
	var lost losses
	var tally findTally
	out := newResults()
	show := r.hitPrinter(at, out)
	search := scan.Search{Request: r.request, Quick: r.quick, OnOrphan: tally.addOrphan}
	search.OnLoss = func(loss *scan.Loss) { lost.report(at.naming(loss)) }
	search.OnHit = func(hit scan.Hit) error {
		if tally.hits == 0 {
			r.holders = append(r.holders, at.name)
			if !r.asJSON {
				at.writeHeading(out)
			}
		}
		tally.add(hit)
		return show(hit)
	}
	err := out.finish(scan.Find(r.command.Context(), t, search))
	if isA[fault.UsageError](err) {
		return r.misfits.note(at, err)
	}
	if err != nil && !inDoubt(err) {
		return err
	}
	r.searched++
	if tally.orphans > 0 {
		tell("passed over %s that no snapshot names, such as %s, for lack of a key: `icefs verify` lists them as orphans",
			text.Count(tally.orphans, "file"), strings.TrimPrefix(at.path+"/"+tally.firstOrphan, "/"))
	}
	if !r.asJSON && (at.path == "" || tally.hits > 0) {
		summarize("Found %s, of which a ref still has %d, and %s.", text.Count(tally.rows, "stored row"), tally.reachable, text.Count(tally.hits-tally.rows, "other place"))
	}
	if lost.damaged && at.path == "" {
		status := report(err, r.command)
		suggest(r.command, at.name, "verify")
		return exitStatus(status)
	}
	return err
}

// naming says, with -r, which table a loss is in.
func (at target) naming(loss *scan.Loss) *scan.Loss {
	named := *loss
	if at.path != "" {
		named.Path = at.name + "/" + loss.Path
	}
	return &named
}

// misfits counts the tables that a request does not fit, among those that were opened.
type misfits struct {
	opened, count int
	// last is why it did not fit the last of them.
	last error
}

// note returns how such a table ends. A typing error is not repeated for each.
func (m *misfits) note(at target, err error) error {
	isRepeat := m.last != nil && m.last.Error() == err.Error()
	m.count++
	m.last = err
	switch {
	case at.path != "" && errors.Is(err, filter.ErrNoColumn):
		return passedOver{err}
	case isRepeat:
		return exitStatus(exitFailed)
	}
	return err
}

// end turns the outcome of -r into a usage error if the request fitted no table.
func (m *misfits) end(recursive bool, err error) error {
	switch {
	case !recursive || m.count == 0 || m.count < m.opened:
	case err == nil:
		return fault.Usagef("no table has the column: %w", m.last)
	case !errors.Is(m.last, filter.ErrNoColumn):
		return exitStatus(exitUsage)
	}
	return err
}

func (r *findRun) hitPrinter(at target, out *results) func(scan.Hit) error {
	if !r.asJSON {
		return newHitWriter(out).write
	}
	start := []byte("{")
	if at.path != "" {
		start = append(spell.String([]byte(`{"table":`), []byte(at.path)), ',')
	}
	var line []byte
	return func(hit scan.Hit) error {
		line = hit.AppendJSON(line[:0])
		return out.addJSON(func(dst []byte) []byte { return append(append(dst, start...), line[1:]...) })
	}
}

// A findTally counts what the search of one table has come across.
type findTally struct {
	hits, rows, reachable, orphans int64
	firstOrphan                    string
}

func (tally *findTally) add(hit scan.Hit) {
	tally.hits++
	if hit.Fate == nil {
		return
	}
	tally.rows++
	if len(hit.Fate.Refs) > 0 {
		tally.reachable++
	}
}

func (tally *findTally) addOrphan(path string) {
	tally.orphans++
	tally.firstOrphan = cmp.Or(tally.firstOrphan, path)
}
