package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"icefs/fusefs"
	"icefs/internal/base/logging"
	"icefs/internal/base/memory"
	"icefs/internal/host/daemon"
	"icefs/internal/host/mounts"
	"icefs/internal/store"
	"icefs/internal/tree"
)

// serve mounts a table, calls ready, and returns once it is unmounted or ctx ends.
func (f *mountFlags) serve(ctx context.Context, name, mountpoint string, ready func() error) (err error) {
	mountpoint = mounts.Resolve(mountpoint)
	if err := mounts.Check(mountpoint); err != nil {
		return err
	}
	if err := f.checkOverlap(name, mountpoint); err != nil {
		return err
	}
	opened, err := f.openTable(ctx, name)
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := opened.Close(); closeErr != nil && daemon.IsChild() {
			f.logger().Error(closeErr.Error())
		} else {
			err = errors.Join(err, closeErr)
		}
	}()
	t := tree.Behind(opened.FS()).Table()
	if _, inside := store.Within(t.Folder.URI(""), mountpoint); inside {
		return usagef("the mountpoint %s overlaps the table's folder %s: mount somewhere else", mountpoint, t.Folder.URI(""))
	}
	if err := f.chooseLogFile(t.Folder.URI(""), mountpoint); err != nil {
		return err
	}
	t.WarnOfPlaintextSnapshots()
	if f.allowOther && t.Meta.Encrypted() {
		t.Log.Warn("--allow-other: whoever may read the mount can also copy the file keys in its manifests, and keep reading those files; --umask 027 and --gid limit it to a group")
	}
	if f.refresh > 0 && !t.Source.Discovered && t.Catalog == nil {
		t.Log.Warn("--refresh has nothing to follow in a metadata file: name the table's folder, or use --catalog")
	}
	if err := os.Chdir("/"); err != nil { // or the daemon would keep a filesystem busy
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if !signal.Ignored(syscall.SIGHUP) { // a closed terminal must not leave a stale mount
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	signal.Ignore(syscall.SIGPIPE)

	server, err := fusefs.Mount(mountpoint, opened, fusefs.Options{
		Log: t.Log, AllowOther: f.allowOther, UID: f.uid, GID: f.gid, Umask: uint32(f.umask), Refreshes: f.refresh > 0,
	})
	if err != nil {
		return err
	}
	if f.logFile != "" {
		f.log.ToFile(f.logFile, mountpoint)
	}
	if err := ready(); err != nil {
		_ = server.Unmount()
		return err
	}
	if _, err := systemd.SdNotify(true, systemd.SdNotifyReady); err != nil {
		t.Log.Warn("cannot tell systemd that the mount is ready", "error", err)
	}
	go memory.Shed()
	if f.refresh > 0 {
		go opened.Follow(ctx, f.refresh)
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
func (f *mountFlags) checkOverlap(name, mountpoint string) error {
	options, err := f.parse()
	if err != nil {
		return err
	}
	if f.options.Catalog != "" {
		name = ""
	}
	command := options.Properties["kms.exec.command"]
	if found, err := exec.LookPath(command); err == nil {
		command = found
	}
	for _, used := range [][2]string{{"the table", name}, {"the key file", f.options.KeyFile}, {"the KMS command", command}, {"the log file", f.logFile}} {
		if _, covered := store.Within(mountpoint, store.Absolute(used[1])); covered && used[1] != "" {
			return usagef("the mountpoint %s overlaps %s %s: mount somewhere else", mountpoint, used[0], used[1])
		}
	}
	return nil
}

// chooseLogFile checks the file that the user named, or gives a daemon the default.
func (f *mountFlags) chooseLogFile(tableFolder, mountpoint string) error {
	named := f.logFile != ""
	if !named && daemon.IsChild() {
		f.logFile = logging.DefaultFile()
	}
	if f.logFile == "" {
		return nil
	}
	f.logFile = store.ResolvePath(f.logFile)
	misplaced := slices.ContainsFunc([]string{tableFolder, mountpoint}, func(folder string) bool {
		_, inside := store.Within(folder, f.logFile)
		return inside
	})
	switch {
	case misplaced && named:
		return usagef("--log-file %s is inside the table's folder, which must stay untouched: log somewhere else", f.logFile)
	case misplaced:
		f.logFile = ""
	case named:
		if err := logging.CheckFile(f.logFile); err != nil {
			return fmt.Errorf("--log-file: %w", err)
		}
	}
	return nil
}
