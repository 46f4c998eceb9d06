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
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"icefs/fusefs"
	"icefs/internal/base/logging"
	"icefs/internal/base/memory"
	"icefs/internal/base/task"
	"icefs/internal/host/daemon"
	"icefs/internal/host/mounts"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree"
)

// serve mounts a table, calls ready, and returns once it is unmounted or ctx ends.
func (f *mountFlags) serve(ctx context.Context, name, mountpoint string, ready func() error) error {
	mountpoint = mounts.Resolve(mountpoint)
	if err := mounts.Check(mountpoint); err != nil {
		return err
	}
	f.mountpoint = mountpoint
	if err := f.checkOverlap(name); err != nil {
		return err
	}
	t, err := f.open(ctx, name)
	if err != nil {
		return err
	}
	if _, inside := store.Within(t.Folder.URI(""), mountpoint); inside {
		return usagef("the mountpoint %s overlaps the table's folder %s: mount somewhere else", mountpoint, t.Folder.URI(""))
	}
	if err := f.dialer.Avoid(mountpoint); err != nil {
		return err
	}
	if err := f.chooseLogFile(t); err != nil {
		return err
	}
	f.warn(t)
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

	files := f.newTree(t)
	if f.location != "" {
		files.SetLocation(f.location)
	}
	if err := f.enableWriting(ctx, files); err != nil {
		return err
	}
	server, err := fusefs.Mount(mountpoint, files, fusefs.Options{
		Log: t.Log, AllowOther: f.allowOther, UID: f.uid, GID: f.gid, Umask: uint32(f.umask), Refreshes: f.refresh > 0,
	})
	if err != nil {
		return err
	}
	if f.logFile != "" {
		f.log.Redirect(logging.FileSink(f.logFile, mountpoint))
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
		go f.follow(ctx, files)
	}
	unmounted := make(chan struct{})
	go func() {
		server.Wait()
		close(unmounted)
	}()
	select {
	case <-unmounted:
		return finishWriting(files, true)
	case <-ctx.Done():
		return errors.Join(server.Unmount(), finishWriting(files, false))
	}
}

func (f *mountFlags) enableWriting(ctx context.Context, files *tree.Tree) error {
	if !f.writable {
		return nil
	}
	masterKeyID, err := f.masterKeyFor(files.Table())
	if err != nil {
		return err
	}
	return files.EnableWriting(ctx, masterKeyID)
}

func finishWriting(files *tree.Tree, unmounted bool) error {
	err := files.FinishWriting(unmounted)
	if err != nil {
		files.Table().Log.Error("cannot publish a file as the mount ends", "error", err)
	}
	return err
}

// follow shows new commits until ctx ends.
func (f *mountFlags) follow(ctx context.Context, files *tree.Tree) {
	log := f.logger()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(f.refresh):
		}
		f.dialer.ForgetListings()
		var changed bool
		err := task.Guard(func() (err error) {
			changed, err = files.Refresh(ctx)
			return err
		})
		if t := files.Table(); changed {
			log.Info("now showing", "metadata", t.Source.URI())
			warnOfPlaintextSnapshots(t)
		} else if err != nil && ctx.Err() == nil {
			log.Warn("cannot refresh, so still showing", "metadata", t.Source.URI(), "error", err)
		}
	}
}

// checkOverlap refuses a mountpoint that would cover something the daemon reads: it would wait for itself.
func (f *mountFlags) checkOverlap(name string) error {
	properties, err := f.loadProperties()
	if err != nil {
		return err
	}
	if f.catalog != "" {
		name = ""
	}
	command := properties["kms.exec.command"]
	if found, err := exec.LookPath(command); err == nil {
		command = found
	}
	for _, used := range [][2]string{{"the table", name}, {"the key file", f.keyFile}, {"the KMS command", command}, {"the log file", f.logFile}} {
		if _, covered := store.Within(f.mountpoint, store.Absolute(used[1])); covered && used[1] != "" {
			return usagef("the mountpoint %s overlaps %s %s: mount somewhere else", f.mountpoint, used[0], used[1])
		}
	}
	return nil
}

// chooseLogFile checks the file that the user named, or gives a daemon the default.
func (f *mountFlags) chooseLogFile(t *table.Table) error {
	named := f.logFile != ""
	if !named && daemon.IsChild() {
		f.logFile = logging.DefaultFile()
	}
	if f.logFile == "" {
		return nil
	}
	f.logFile = store.ResolvePath(f.logFile)
	misplaced := slices.ContainsFunc([]string{t.Folder.URI(""), f.mountpoint}, func(folder string) bool {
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

func (f *mountFlags) warn(t *table.Table) {
	warnOfPlaintextSnapshots(t)
	if f.allowOther && t.Meta.Encrypted() {
		t.Log.Warn("--allow-other: whoever may read the mount can also copy the file keys in its manifests, and keep reading those files; --umask 027 and --gid limit it to a group")
	}
	if f.refresh > 0 && !t.Source.Discovered && t.Catalog == nil {
		t.Log.Warn("--refresh has nothing to follow in a metadata file: name the table's folder, or use --catalog")
	}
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
