package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"icefs/internal/host/caller"
	"icefs/internal/host/mounts"
)

func newUnmountCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "unmount MOUNTPOINT",
		Aliases: []string{"umount"},
		Short:   "Unmount a table, also after a crash",
		Long:    "Unmount removes a mount, also one whose daemon has died. It returns once the files\nthat were written through it are published.",
		Example: "  icefs unmount mnt",
		Args:    needs("MOUNTPOINT"),
	}
	lazy := command.Flags().BoolP("lazy", "z", false, "detach the mount even if it is in use; open files keep reading")
	command.RunE = func(command *cobra.Command, args []string) error {
		mountpoint := mounts.Resolve(args[0])
		writer := writingDaemon(command.Context(), mountpoint)
		if err := mounts.Unmount(mountpoint, *lazy); err != nil || *lazy {
			return err
		}
		for writer != 0 && caller.Runs(writer, "icefs") { // it ends once its last files are published
			time.Sleep(5 * time.Millisecond)
			if err := command.Context().Err(); err != nil {
				return err
			}
		}
		return nil
	}
	return command
}

// writingDaemon returns the process behind a writable mount, or 0.
func writingDaemon(ctx context.Context, mountpoint string) uint32 {
	if !mounts.IsWritable(mountpoint) {
		return 0
	}
	status, _ := readStatus(ctx, mountpoint) // a daemon that does not answer has nothing to publish
	return uint32(status.PID)
}
