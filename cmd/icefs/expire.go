package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/table"
	"icefs/internal/write/expire"
	"icefs/internal/write/mend"
)

func newExpireCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "expire TABLE",
		Short: "Remove old snapshots, and delete the keys and files that only they needed",
		Long: `Expire removes the snapshots, branches and tags that the table's retention no
longer keeps, as Java does: by default the snapshots older than 5 days, but for
the head of each ref. --older-than and --keep stand for the table's properties.
With --snapshot or --damaged alone, it removes only those snapshots.

After that commit it deletes the files and older metadata files that no retained
snapshot needs, also those that earlier expiries left. THAT CANNOT BE UNDONE.
It prints its plan, and changes nothing without --apply. If it is interrupted,
run it again.

It deletes nothing under a doubt, with gc.enabled=false or --detached, or while a
retained manifest cannot be read. It leaves files outside the table's folders,
files written through a mount, nested tables and what detached/ needs. In a
folder, an older metadata file stays as long as its current snapshot, unless
write.metadata.delete-after-commit.enabled is set.

Before it deletes orphans or plain data files, it reads the other tables in the
catalog, under -r, and in up to 2,000 folders near this one. A file stays if one
of them needs it. An orphan also stays if another table writes to its folder, if
it is outside the data and metadata folders, or if its columns or its encryption
are unlike this table's. The plan names what stays.

` + tableHelp,
		Example: `  icefs expire warehouse/orders --key-file keys.json
  icefs expire warehouse/orders --key-file keys.json --older-than 7d --keep 10 --apply
  icefs expire -r warehouse --key-file keys.json --orphans --apply`,
		Args: needs("TABLE"),
	}
	f, planned := addTableFlags(command, commits), addPlanFlags(command)
	f.addRecursiveFlag(command)
	var options expire.Options
	flags := command.Flags()
	flags.Func("older-than", "expire the snapshots that are older than this `AGE`, such as 7d, 36h or \"2 weeks\"", func(text string) error {
		age, err := expire.ParseAge(text)
		options.OlderThan = &age
		return err
	})
	flags.Func("keep", "keep the last `N` snapshots of each branch, however old", func(text string) (err error) {
		options.Keep, err = strconv.Atoi(strings.TrimSpace(text))
		if err != nil || options.Keep < 1 {
			return errors.New("it must be a whole number, and at least 1")
		}
		return nil
	})
	flags.StringSliceVar(&options.Snapshots, "snapshot", nil, "expire this snapshot: an `ID`, the start of one, or REF~N (repeatable)")
	_ = command.RegisterFlagCompletionFunc("snapshot", f.completing(snapshotsAndRefs))
	flags.BoolVar(&options.Damaged, "damaged", false, "read every file, and expire the snapshots that need one that is lost or damaged")
	flags.BoolVar(&options.Orphans, "orphans", false, "also delete the files that nothing names, and that are older than three days")
	command.MarkFlagsMutuallyExclusive("orphans", "detached")
	command.MarkFlagsMutuallyExclusive("snapshot", "recursive")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		f.options.History = false // what only older metadata files can open must count as unreadable
		options.Detached = planned.detached
		options.Others, err = f.otherTables(command.Context(), args[0])
		if err != nil {
			return err
		}
		return planned.followEach(command, f, args[0], func(t *table.Table) (*mend.Plan, error) {
			bar := newProgress("checking", true)
			defer bar.Close()
			options.Checking = bar
			options.Deleting = &selfClosing{label: "deleting"}
			return expire.Plan(command.Context(), t, options)
		})
	}
	return command
}

// selfClosing is a bar for work that is announced once, and ends within a plan's Apply.
type selfClosing struct {
	label string
	bar   *progress
	left  int64
}

func (s *selfClosing) Expect(n int64) {
	s.bar, s.left = newProgress(s.label, false), n
	s.bar.Expect(n)
}

func (s *selfClosing) Advance(n int64) {
	s.bar.Advance(n)
	s.left -= n
	if s.left <= 0 {
		s.bar.Close()
	}
}
