package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"icefs/fusefs"
	"icefs/internal/base/fault"
	"icefs/internal/base/logging"
	"icefs/internal/base/memory"
	"icefs/internal/base/vfs"
	"icefs/internal/base/wording"
	"icefs/internal/connect"
	"icefs/internal/host/daemon"
	"icefs/internal/host/mounts"
	"icefs/internal/serve/lake"
	"icefs/internal/store"
)

// A mountable is a table or a warehouse.
type mountable interface {
	lake.Volume
	Follow(ctx context.Context, interval time.Duration)
	Close() error
}

// commandTree is what the command mounts.
type commandTree struct{ volume vfs.Volume }

func (t commandTree) FS() fs.FS { return vfs.NewFS(t.volume, wording.Command) }

// openMountable also returns the folder that must stay untouched, if there is one.
func (f *mountFlags) openMountable(ctx context.Context, name string) (_ mountable, folder string, _ error) {
	if f.recursive {
		if f.options.CatalogKind == "" {
			folder = store.Absolute(name)
		}
		opened, err := openWith(ctx, f.tableFlags, name, connect.OpenWarehouse)
		return opened, folder, err
	}
	opened, err := f.openTree(ctx, name)
	if err != nil {
		return nil, "", err
	}
	t := opened.Table()
	t.WarnOfPlaintextSnapshots()
	if f.refresh > 0 && !t.Source().Discovered && t.Options().Catalog == nil {
		t.Log().Warn("--refresh has nothing to follow in a metadata file: name the table's folder, or use --catalog")
	}
	return opened, t.Files().Folder().URI(""), nil
}

// serve mounts a table or a warehouse, calls ready, and returns once it is unmounted or ctx ends.
func (f *mountFlags) serve(ctx context.Context, name, mountpoint string, ready func() error) (err error) {
	log := f.logger()
	if folder, err := mounts.Prepare(mountpoint); err != nil {
		return err
	} else if folder != "" {
		mountpoint = folder
	} else if f.options.Location == "" && f.restAddress != "" {
		return fault.Usagef("--rest-addr needs to know where %s is mounted: name that folder with --location", mountpoint)
	} else if f.options.Location == "" {
		log.Warn("engines cannot read .icefs/table, since icefs does not know where " + mountpoint + " is mounted: name that folder with --location")
	}
	if err := f.checkOverlap(name, mountpoint); err != nil {
		return err
	}
	rest, err := listenForEngines(f.restAddress)
	if err != nil {
		return err
	}
	defer rest.close()
	opened, folder, err := f.openMountable(ctx, name)
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := opened.Close(); closeErr != nil && daemon.IsChild() {
			log.Error(closeErr.Error())
		} else {
			err = errors.Join(err, closeErr)
		}
	}()
	if err := f.chooseLogFile(folder, mountpoint); err != nil {
		return err
	}
	if f.metricsAddress != "" {
		server, err := serveMetrics(f.metricsAddress, commandTree{opened}.FS())
		if err != nil {
			return err
		}
		defer func() { _ = server.Close() }()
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

	server, err := fusefs.Mount(mountpoint, commandTree{rest.announceIn(opened)}, fusefs.Options{
		Log: log, AllowOther: f.allowOther, UID: f.uid, GID: f.gid, Umask: uint32(f.umask), Refreshes: f.refresh > 0 || f.restAddress != "",
	})
	if err != nil {
		return err
	}
	if f.logFile != "" {
		f.log.ToFile(f.logFile, mountpoint)
	}
	rest.start(opened, f.options.Writable, log)
	defer rest.close() // before the tables that it commits to
	if err := ready(); err != nil {
		_ = server.Unmount()
		return err
	}
	if _, err := systemd.SdNotify(true, systemd.SdNotifyReady); err != nil {
		log.Warn("cannot tell systemd that the mount is ready", "error", err)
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
		rest.close() // an engine may still close a file of its commit
		return server.Unmount()
	}
}

// checkOverlap refuses a mountpoint that would cover something the daemon reads: it would wait for itself.
func (f *mountFlags) checkOverlap(name, mountpoint string) error {
	options, err := f.parse()
	if err != nil {
		return err
	}
	if f.options.CatalogKind != "" {
		name = ""
	}
	command := options.Properties["kms.exec.command"]
	if found, err := exec.LookPath(command); err == nil {
		command = found
	}
	inUse := [][2]string{{"the table", name}, {"the KMS command", command}, {"the log file", f.logFile}}
	for _, file := range options.KeyFiles {
		inUse = append(inUse, [2]string{"the key file", file})
	}
	for _, used := range inUse {
		if _, covered := store.Within(mountpoint, store.Absolute(used[1])); covered && used[1] != "" {
			return fault.Usagef("the mountpoint %s overlaps %s %s: mount somewhere else", mountpoint, used[0], used[1])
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
		return inside && folder != ""
	})
	switch {
	case misplaced && named:
		return fault.Usagef("--log-file %s is inside the table's folder, which must stay untouched: log somewhere else", f.logFile)
	case misplaced:
		f.logFile = ""
	case named:
		if err := logging.CheckFile(f.logFile); err != nil {
			return fmt.Errorf("--log-file: %w", err)
		}
	}
	return nil
}
