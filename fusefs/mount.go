// Package fusefs serves a tree of files through FUSE, such as that of an
// icefs.Table. It turns calls into paths, and errors into errnos.
package fusefs

import (
	"cmp"
	"fmt"
	iofs "io/fs"
	"log/slog"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"icefs/internal/base/vfs"
	"icefs/internal/host/mounts"
)

const (
	maxRequest = 1 << 20
	// The kernel trusts names and attributes for this long. With no time-out each read costs a GETATTR.
	attrTimeout = time.Second
	// Files that are not volatile are written once, and open checks their version anyway.
	stableFileTimeout = 10 * time.Second
	// localReadAhead replaces the kernel's 128 KiB, which leaves a core idle at every request.
	localReadAhead = 2 << 20
)

// Options configure a mount.
type Options struct {
	// Log receives the cause of each failure, which an errno cannot carry.
	Log *slog.Logger
	// AllowOther lets other users in, and has the kernel check their permissions.
	AllowOther bool
	// UID and GID own every file, and Umask holds the permissions to withhold.
	UID, GID, Umask uint32
	// Refreshes says that the tree will be refreshed, so the kernel must not remember what that can change.
	Refreshes bool
}

// A Tree is what can be mounted. The files of its FS must be io.ReaderAt.
//
// Any fs.FS gives a read-only mount of its folders and files. That of an icefs.Table or icefs.Warehouse also has
// the methods for links, extended attributes and writing. One that wraps it has not, and so is never passed by.
type Tree interface {
	FS() iofs.FS
}

// A Server serves one mount.
type Server struct {
	fuse       *fuse.Server
	volume     vfs.Volume
	mountpoint string
}

// filesystem is what all nodes of a mount share.
type filesystem struct {
	Options
	tree         vfs.Volume
	meter        vfs.Meter
	writer       vfs.Writer // nil if the mount is read-only
	measurements *measurements
	// mapsDirect says that the kernel can still map a file that is opened for direct I/O.
	mapsDirect atomic.Bool
}

// Mount serves a tree at mountpoint, and returns once it answers. The mountpoint may
// also be /dev/fd/N, a descriptor of /dev/fuse that a privileged parent has mounted.
func Mount(mountpoint string, tree Tree, options Options) (*Server, error) {
	folder, err := mounts.Prepare(mountpoint)
	if err != nil {
		return nil, err
	}
	mountpoint = cmp.Or(folder, mountpoint)
	files := withVolume(tree.FS())
	volume := files.Volume()
	traits, err := volume.Attach(folder)
	if err != nil {
		return nil, files.Audience().Reword(err)
	}
	options.Log = files.Audience().Logger(options.Log)
	shared := &filesystem{Options: options, tree: volume, meter: traits.Meter, writer: traits.Writer, measurements: newMeasurements()}
	root := &node{fs: shared, attr: vfs.Node{Type: vfs.Dir}}
	mountOptions, flags := []string{"noatime"}, uintptr(mountFlags)
	if shared.writer == nil {
		mountOptions, flags = append(mountOptions, "ro"), flags|mountReadOnly
	}
	if options.AllowOther {
		mountOptions = append(mountOptions, "default_permissions")
	}
	// Each request under way holds a buffer of its size: 1 MiB from a disk, and 128 KiB from a network.
	background := max(4*runtime.GOMAXPROCS(0), 8)
	if traits.Slow {
		background = 64
	}
	settings := &fs.Options{
		NullPermissions: true, // or the mode 000 would show as 644
		// Each reply sets its own time-outs. A default would replace 0, and the kernel rounds anything more up to a tick.
		RootStableAttr: &fs.StableAttr{Ino: 1},
		MountOptions: fuse.MountOptions{
			Name:             "icefs",
			FsName:           mounts.SourceName(traits.Source), // mount -a knows a line of fstab by it
			Options:          mountOptions,
			AllowOther:       options.AllowOther,
			DirectMount:      true,
			DirectMountFlags: flags,
			// Otherwise O_TRUNC comes after the open, and looks like a truncation that is to be published at once.
			ExtraCapabilities:        atomicTruncate | mapDirect,
			MaxWrite:                 maxRequest,
			DisableSplice:            true, // replies come from memory, and 1 MiB does not fit a pipe
			MaxBackground:            background,
			ExplicitDataCacheControl: true, // a node never changes, so reads need not check its mtime
			Logger:                   slog.NewLogLogger(options.Log.Handler(), slog.LevelDebug),
			PanicHandler: func(cause any) fuse.Status {
				options.Log.Error("internal error (please report it)", "error", fmt.Sprint(cause))
				return fuse.EIO
			},
		},
	}
	server, err := fuse.NewServer(appender{pageGuard{fs.NewNodeFS(root, settings)}}, mountpoint, &settings.MountOptions)
	if err == nil {
		go server.Serve()
		err = server.WaitMount()
	}
	if err != nil {
		if options.AllowOther && os.Geteuid() != 0 {
			err = fmt.Errorf("%w; --allow-other needs the line user_allow_other in /etc/fuse.conf", err)
		}
		return nil, files.Audience().Reword(mounts.Explain(mountpoint, err))
	}
	shared.mapsDirect.Store(server.KernelSettings().Flags64()&mapDirect != 0)
	// Over a network, reading far ahead would fetch columns that nobody wants.
	if !traits.Slow {
		mounts.SetReadAhead(mountpoint, localReadAhead)
	}
	return &Server{server, volume, folder}, nil
}

// Wait returns once the filesystem has been unmounted.
func (s *Server) Wait() {
	s.fuse.Wait()
	s.volume.Detach()
}

// Unmount detaches the mount, also while it is in use. A mount that a parent made is the parent's to remove.
func (s *Server) Unmount() error {
	if s.mountpoint == "" {
		return nil
	}
	if s.fuse.Unmount() == nil {
		s.volume.Detach()
		return nil
	}
	return mounts.Unmount(s.mountpoint, true)
}
