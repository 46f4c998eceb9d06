package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"icefs/fusefs"
	"icefs/internal/daemon"
	"icefs/internal/mounts"
	"icefs/internal/store"
	"icefs/internal/table"
)

type mountFlags struct {
	*tableFlags
	foreground bool
}

func newMountCommand(commandLine []string) *cobra.Command {
	command := &cobra.Command{
		Use:   "mount TABLE MOUNTPOINT",
		Short: "Show a table's files, decrypted, in a folder",
		Long: `Mount shows a table's folder at MOUNTPOINT with every file decrypted. It returns
once the mount answers, and leaves a daemon. The mount is read-only and yours alone.

` + tableHelp,
		Example: `  icefs mount warehouse/orders mnt --key-file keys.json
  icefs mount copy/orders mnt --key-file keys.json --map s3://lake/=copy/`,
		Args: needs("TABLE", "MOUNTPOINT"),
	}
	f := &mountFlags{tableFlags: addTableFlags(command)}
	f.cacheSize = defaultCacheSize
	f.addShowKeysFlag(command)
	flags := command.Flags()
	flags.BoolVarP(&f.foreground, "foreground", "f", false, "stay in the foreground, and log to stderr")
	flags.Var(&f.cacheSize, "cache-size", "memory for decrypted blocks")
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		if f.foreground {
			return f.serve(ctx, args[0], args[1], func() error { return nil })
		}
		if daemon.IsChild() {
			return f.serve(ctx, args[0], args[1], daemon.Ready)
		}
		code, err := daemon.Start(ctx, mounts.Resolve(args[1]), commandLine)
		if code != 0 {
			return exitStatus(code)
		}
		return err
	}
	return command
}

const defaultCacheSize = 256 << 20

// serve mounts a table, calls ready, and returns once it is unmounted or ctx ends.
func (f *mountFlags) serve(ctx context.Context, name, mountpoint string, ready func() error) error {
	mountpoint = mounts.Resolve(mountpoint)
	if err := mounts.Check(mountpoint); err != nil {
		return err
	}
	if err := f.checkOverlap(mountpoint, name); err != nil {
		return err
	}
	f.dialer.Mountpoint = mountpoint
	tree, err := f.openTree(ctx, name)
	if err != nil {
		return err
	}
	t := tree.Table()
	if _, inside := store.Within(t.Folder.URI(""), mountpoint); inside {
		return usagef("the mountpoint %s overlaps the table's folder %s: mount somewhere else", mountpoint, t.Folder.URI(""))
	}
	warnOfPlaintextSnapshots(t)
	if err := os.Chdir("/"); err != nil { // or the daemon would keep a filesystem busy
		return err
	}
	// A closed terminal must not leave a stale mount.
	if !signal.Ignored(syscall.SIGHUP) {
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	signal.Ignore(syscall.SIGPIPE)
	server, err := fusefs.Mount(mountpoint, tree, fusefs.Options{Log: t.Log})
	if err != nil {
		return err
	}
	if err := ready(); err != nil {
		_ = server.Unmount()
		return err
	}
	unmounted := make(chan struct{})
	go func() {
		server.Wait()
		close(unmounted)
	}()
	select {
	case <-unmounted:
		return nil
	case <-ctx.Done():
		return server.Unmount()
	}
}

// checkOverlap refuses a mountpoint that would cover something the daemon reads: it would wait for itself.
func (f *mountFlags) checkOverlap(mountpoint, name string) error {
	for what, path := range map[string]string{"the table": name, "the key file": f.keyFile} {
		if _, covered := store.Within(mountpoint, store.Absolute(path)); covered && path != "" {
			return usagef("the mountpoint %s overlaps %s %s: mount somewhere else", mountpoint, what, path)
		}
	}
	return nil
}

func warnOfPlaintextSnapshots(t *table.Table) {
	var ids []int64
	for _, snapshot := range t.Snapshots {
		if t.Meta.Encrypted() && snapshot.Key.IsZero() {
			ids = append(ids, snapshot.ID)
		}
	}
	if len(ids) > 0 {
		t.Log.Warn(fmt.Sprintf("plaintext-snapshot: snapshot %d of this encrypted table has no key, so anyone could have forged it (%d such in all): run `icefs verify`", ids[0], len(ids)))
	}
}
