package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/scan"
	"icefs/internal/scan/filter"
	"icefs/internal/scan/filter/syntax"
	"icefs/internal/table"
	"icefs/internal/write/erase"
	"icefs/internal/write/sweep"
)

func newEraseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "erase TABLE [COND...]",
		Short: "Remove matching rows from storage, with every trace of them",
		Long: `Erase removes what "icefs find" shows. Every branch and tag keeps its other rows
and their row ids. The snapshots that hold a match expire, and their files, keys
and statistics are deleted, with all older metadata files. THAT CANNOT BE UNDONE.

It prints its plan, and changes nothing without --apply, or if it cannot search
everything. At the end it searches again, and exits with 0 only if it finds
nothing. If it is interrupted, run it again. It cannot reach bucket versions,
backups, files written through a mount, or files outside the table's folders.

The receipt has the value, the number of rows, the expired snapshots and the
SHA-256 of each deleted file. A run that is killed while it deletes leaves a line
with files_to_delete and no remaining. The table keeps the time of the erasure
in the property icefs.last-erasure.

` + conditionHelp + "\n\n" + tableHelp,
		Example: `  icefs erase warehouse/orders customer_id=customer-0003 --key-file keys.json
  icefs erase warehouse -r customer_id --values-from ids.txt --key-file keys.json --apply --receipt erased.jsonl`,
	}
	f := addTableFlags(command, commits)
	f.addKeyIDFlag(command, "the master key `ID` that the table must have")
	f.addRecursiveFlag(command)
	run := &eraseRun{command: command, planned: addPlanFlags(command), sought: addSearchFlags(command)}
	command.Flags().Lookup("detached").Hidden = true // it is there to be refused with a reason
	command.Flags().StringVar(&run.receipts.name, "receipt", "", "add a JSON line for each table to this `FILE`, which says what was erased")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if run.planned.detached {
			return erase.ErrDetached
		}
		run.request, err = run.sought.request(args[1:], f.recursive)
		if err != nil {
			return err
		}
		if err := syntax.RefuseSlips(run.request.Where); err != nil {
			return err
		}
		run.condition = run.describeRequest()
		defer run.receipts.close()
		run.others, err = f.otherTables(command.Context(), args[0])
		if err != nil {
			return err
		}
		f.options.History = true
		return run.misfits.end(f.recursive, f.forTables(command.Context(), args[0], run.erase))
	}
	return command
}

// An eraseRun is one erasure, from one table or from many.
type eraseRun struct {
	command   *cobra.Command
	planned   *planFlags
	sought    *searchFlags
	request   filter.Request
	condition string
	receipts  receiptFile
	misfits   misfits
	others    *sweep.Others
}

func (r *eraseRun) erase(at target, t *table.Table) error {
	r.misfits.opened++
	if err := r.receipts.prepare(t, r.planned.apply); err != nil {
		return err
	}
	if err := r.sought.checkHeading(t); err != nil {
		return r.misfits.note(at, err)
	}
	erasure, err := erase.Plan(r.command.Context(), t, r.options(at))
	if isA[fault.UsageError](err) {
		return r.misfits.note(at, err)
	}
	if err != nil {
		return err
	}
	defer erasure.Close()
	plan := erasure.Plan
	if r.planned.showsPlan(plan) {
		at.writeHeading(r.planned.planOutput())
	}
	err = r.planned.follow(r.command, at.name, plan)
	if r.planned.apply && plan.Failure == nil && !plan.Changes() {
		return errors.Join(err, erasure.RecordAbsence())
	}
	return err
}

func (r *eraseRun) options(at target) erase.Options {
	var lost losses
	options := erase.Options{Request: r.request, Others: r.others}
	options.OnLoss = func(loss *scan.Loss) { lost.report(at.naming(loss)) }
	options.Progress = func(step string, inBytes bool) (task.Progress, func()) {
		bar := newProgress(step, inBytes)
		return bar, bar.Close
	}
	if r.receipts.name != "" {
		options.Record = func(receipt erase.Receipt) error {
			receipt.Table, receipt.Condition = at.name, r.condition
			return r.receipts.write(receipt)
		}
	}
	return options
}

// describeRequest names a file of values, which may be a million.
func (r *eraseRun) describeRequest() (condition string) {
	request := r.request
	switch {
	case len(r.sought.valuesFrom) > 0:
		condition = fmt.Sprintf("%s --values-from %s (%s)", request.Column, strings.Join(r.sought.valuesFrom, ", "), text.Count(len(request.Values), "value"))
	case len(request.Values) > 0:
		condition = "--any " + strings.Join(request.Values, " --any ")
	case len(request.Where) > 1:
		condition = "(" + strings.Join(request.Where, ") and (") + ")"
	default:
		condition = request.Where[0]
	}
	if request.IgnoreCase {
		condition += " -i"
	}
	return strings.TrimSpace(condition)
}
