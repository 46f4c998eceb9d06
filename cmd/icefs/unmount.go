package main

import (
	"github.com/spf13/cobra"

	"icefs/internal/mounts"
)

func newUnmountCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "unmount MOUNTPOINT",
		Aliases: []string{"umount"},
		Short:   "Unmount a table, also after a crash",
		Example: "  icefs unmount mnt",
		Args:    needs("MOUNTPOINT"),
	}
	lazy := command.Flags().BoolP("lazy", "z", false, "detach the mount even if it is in use; open files keep reading")
	command.RunE = func(_ *cobra.Command, args []string) error {
		return mounts.Unmount(mounts.Resolve(args[0]), *lazy)
	}
	return command
}
