// Command icefs mounts an encrypted Apache Iceberg table and shows its files decrypted.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	_ "icefs/cmd/icefs/internal/early" // paces the collector
	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/host/daemon"
)

// version is set by release builds.
var version string

func main() {
	forbidCoreDumps()
	args, err := os.Args[1:], error(nil)
	if daemon.IsChild() {
		args, err = daemon.Args()
	} else if isMountHelper(os.Args[0]) {
		args, err = helperArgs(args)
		if args == nil && err == nil {
			return
		}
	}
	if err != nil {
		os.Exit(report(err, nil))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, args))
}

func run(ctx context.Context, args []string) int {
	root := newRootCommand(args)
	root.SetArgs(args)
	var command *cobra.Command
	started := false
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		err := cmp.Or(command.ValidateRequiredFlags(), command.ValidateFlagGroups(), refuseEmptyFlags(command))
		started = err == nil
		quiet, _ = command.Flags().GetBool("quiet")
		return err
	}
	err := task.Guard(func() (err error) {
		command, err = root.ExecuteContextC(ctx)
		return err
	})
	if err != nil && !started { // cobra refused the command line
		err = fault.UsageError{Err: err}
	}
	return report(err, command)
}

func newRootCommand(args []string) *cobra.Command {
	root := &cobra.Command{
		Use:   "icefs",
		Short: "Mount an encrypted Apache Iceberg table, and read its files decrypted",
		Long: `icefs mounts an encrypted Apache Iceberg table and shows its files decrypted,
with no JVM and no catalog. It never returns wrong bytes, changes nothing unless
asked to, and opens what it can of a damaged table.

` + exitCodeHelp,
		Example: `  icefs demo
  icefs mount /data/warehouse/orders /mnt/orders --key-file keys.json`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().BoolP("quiet", "q", false, "print only results, errors and warnings")
	root.SetVersionTemplate("icefs {{.Version}}\n")
	root.AddCommand(
		newDemoCommand(), newMountCommand(args), newUnmountCommand(), newStatusCommand(),
		newInfoCommand(), newLogCommand(), newLsCommand(), newCatCommand(), newRowsCommand(), newFindCommand(), newDiffCommand(),
		newExplainCommand(), newVerifyCommand(), newExportCommand(), newEncryptCommand(), newKeygenCommand(),
		newCreateCommand(), newRegisterCommand(), newAppendCommand(), newCompactCommand(), newExpireCommand(), newEraseCommand(),
		newRepairCommand(), newRollbackCommand(), newRekeyCommand(),
	)
	return root
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return "0.1.0-dev"
}

// needs checks for the named arguments. The last may end in "...", for one or more.
func needs(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
		}
		if len(args) > len(names) && (len(names) == 0 || !strings.HasSuffix(names[len(names)-1], "...")) {
			return fmt.Errorf("the argument %q is one too many", args[len(names)])
		}
		if at := slices.Index(args, ""); at >= 0 {
			return fmt.Errorf("argument %d is empty", at+1)
		}
		return nil
	}
}

// refuseEmptyFlags keeps an unset variable from bringing back a default that does something else.
func refuseEmptyFlags(command *cobra.Command) error {
	for _, name := range []string{"snapshot", "columns", "output", "receipt", "to-key-id"} {
		flag := command.Flags().Lookup(name)
		if flag != nil && flag.Changed && slices.Contains([]string{"", "[]"}, flag.Value.String()) {
			return fmt.Errorf("--%s is empty: give it a value", name)
		}
	}
	return nil
}
