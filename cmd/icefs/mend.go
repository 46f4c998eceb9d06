package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/write/mend"
)

const planHelp = `It prints its plan, and changes nothing without --apply. Then it makes one
commit, as append does, and prints the new metadata location. It deletes and
overwrites no file of the table.

` + tableHelp

// planFlags are those of the commands that show a plan first.
type planFlags struct{ apply, detached bool }

func addPlanFlags(command *cobra.Command) *planFlags {
	f := &planFlags{}
	command.Flags().BoolVar(&f.apply, "apply", false, "carry out the plan")
	command.Flags().BoolVar(&f.detached, "detached", false, "only write a metadata file under detached/, for you to register in the table's catalog")
	return f
}

// followEach makes a plan for the table, or with -r for each, and follows it.
func (f *planFlags) followEach(command *cobra.Command, tables *tableFlags, name string, makePlan func(*table.Table) (*mend.Plan, error)) error {
	return tables.forTables(command.Context(), name, func(at target, t *table.Table) error {
		plan, err := makePlan(t)
		if err != nil {
			return err
		}
		if apart := t.Files().CheckFolder(); apart != nil && !plan.Changes() { // otherwise the commit says so
			t.Log().Warn(apart.Error())
		}
		if f.showsPlan(plan) {
			at.writeHeading(f.planOutput())
		}
		return f.follow(command, at.name, plan)
	})
}

func (f *planFlags) showsPlan(plan *mend.Plan) bool { return !f.apply || !quiet || plan.Failure != nil }

func (f *planFlags) planOutput() *os.File {
	if f.apply {
		return os.Stderr
	}
	return os.Stdout
}

// follow prints a plan, and carries it out if that was asked for. Then stdout has only the new location.
func (f *planFlags) follow(command *cobra.Command, tableName string, plan *mend.Plan) error {
	for _, line := range plan.Lines {
		if !f.showsPlan(plan) && !strings.HasPrefix(line, "Beware") {
			continue
		}
		if _, err := fmt.Fprintln(f.planOutput(), text.Escape(line)); err != nil {
			return err
		}
	}
	switch {
	case plan.Failure != nil && plan.Next != nil:
		tell("nothing was changed: %v", plan.Failure)
		suggest(command, tableName, plan.Next[0], plan.Next[1:]...)
		return exitStatus(exitFailed)
	case plan.Failure != nil:
		return fmt.Errorf("nothing was changed: %w", plan.Failure)
	case !plan.Changes():
		return nil
	case !f.apply:
		if err := plan.Check(command.Context(), f.detached); err != nil {
			tell("warning: this plan cannot be committed as it is: %v", err)
		}
		caution("This is only a plan, and nothing was changed. Add --apply to carry it out.")
		return nil
	}
	result, err := plan.Apply(command.Context(), f.detached)
	switch {
	case err != nil:
		return err
	case result.Metadata == "":
		summarize("Done. The table's metadata needed no change.")
		return nil
	case f.detached:
		caution("Wrote a metadata file, which is not yet part of the table.")
		tellHowToSwap(command, result.Recorded)
	default:
		summarize("Committed.")
	}
	return printLocation(result.Metadata)
}
