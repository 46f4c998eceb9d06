package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/host/daemon"
	"icefs/internal/host/mounts"
	"icefs/internal/tree"
)

// defaultCacheSize is larger than the library's, since a daemon has its process to itself.
const defaultCacheSize = 256 << 20

type mountFlags struct {
	*tableFlags
	foreground     bool
	logFile        string
	metricsAddress string
	restAddress    string
	refresh        time.Duration
	allowOther     bool
	uid, gid       uint32
	umask          octal
}

func newMountFlags(table *tableFlags) *mountFlags {
	table.options.CacheSize = defaultCacheSize
	return &mountFlags{tableFlags: table, uid: uint32(os.Getuid()), gid: uint32(os.Getgid()), umask: 0o077}
}

func newMountCommand(commandLine []string) *cobra.Command {
	command := &cobra.Command{
		Use:   "mount TABLE MOUNTPOINT",
		Short: "Show a table's files, decrypted, in a folder",
		Long: `Mount shows a table's folder at MOUNTPOINT with every file decrypted. It returns
once the mount answers, and leaves a daemon. The mount is read-only and yours
alone, unless you give --rw or --allow-other.

MOUNTPOINT/.icefs is not listed, but holds the table as JSON lines, its snapshots
as folders, and in .icefs/table a plain Iceberg table that any engine reads.

With -r, each table of a warehouse is a folder in MOUNTPOINT, with its own .icefs.
MOUNTPOINT may be /dev/fd/N, a descriptor of /dev/fuse that a parent has mounted.

With --rest-addr the mount is also an Iceberg REST catalog, and with --rw engines
write through it. MOUNTPOINT/.icefs/catalog.json has its address and its token,
and MOUNTPOINT/.icefs/attach.sql attaches it to DuckDB as lake.

` + tableHelp,
		Example: `  icefs mount warehouse/orders mnt --key-file keys.json
  icefs mount copy/orders mnt --key-file keys.json --map s3://lake/=copy/
  icefs mount s3://lake/warehouse/orders mnt --conf encryption.kms-type=aws
  icefs mount -r warehouse mnt --key-file keys.json
  icefs mount sales.orders mnt --catalog hive --conf-file catalog.conf --refresh 1m
  icefs mount -r warehouse mnt --rw --key-id k --key-file keys.json --rest-addr 127.0.0.1:0`,
		Args: needs("TABLE", "MOUNTPOINT"),
	}
	f := newMountFlags(addTableFlags(command, reads))
	f.addShowKeysFlag(command)
	f.addRecursiveFlag(command)
	flags := command.Flags()
	flags.BoolVarP(&f.foreground, "foreground", "f", false, "stay in the foreground, and log to stderr")
	flags.Var((*byteSize)(&f.options.CacheSize), "cache-size", "memory for decrypted blocks")
	flags.DurationVar(&f.refresh, "refresh", 0, "look for new commits this often, such as 30s")
	flags.StringVar(&f.options.Location, "location", "", "the `URI` that .icefs/table records for MOUNTPOINT, such as file:///data")
	flags.StringVar(&f.logFile, "log-file", "", "log to this `FILE` (default for a daemon: ~/.local/state/icefs/icefs.log)")
	flags.StringVar(&f.metricsAddress, "metrics-addr", "", "also serve .icefs/metrics at http://`HOST:PORT`/metrics")
	flags.StringVar(&f.restAddress, "rest-addr", "", "also serve a REST catalog at this loopback `HOST:PORT`; port 0 picks one")
	flags.BoolVar(&f.options.Writable, "rw", false, "allow new files, which are encrypted, and commits through --rest-addr")
	f.addKeyIDFlag(command, "with --rw, the master key's `ID`; needed for new tables, and with a KMS unless a catalog names the table")
	flags.BoolVar(&f.allowOther, "allow-other", false, "let other users in, as modes allow; manifests and lists, which hold keys, stay the owner's")
	flags.Uint32Var(&f.uid, "uid", f.uid, "the user `ID` that owns the files")
	flags.Uint32Var(&f.gid, "gid", f.gid, "the group `ID` of the files")
	flags.Var(&f.umask, "umask", "permissions to withhold; with --allow-other the default is 022")
	command.RunE = func(command *cobra.Command, args []string) error {
		if f.refresh < 0 {
			return fault.Usagef("--refresh must not be negative")
		}
		if f.allowOther && !flags.Changed("umask") {
			f.umask = 0o022
		}
		ctx := command.Context()
		if f.foreground {
			return f.serve(ctx, args[0], args[1], func() error {
				announce(args[1])
				return nil
			})
		}
		if daemon.IsChild() {
			return f.serve(ctx, args[0], args[1], func() error {
				return daemon.Ready(append([]string{args[1], f.logFile}, f.options.KeyFiles...)...)
			})
		}
		code, err := daemon.Start(ctx, mounts.Resolve(args[1]), commandLine)
		if code != 0 {
			return exitStatus(code)
		} else if err == nil {
			announce(args[1])
		}
		return err
	}
	return command
}

// announce is for people only: scripts and fstab expect a mount to be silent.
func announce(mountpoint string) {
	if isTerminal(os.Stderr) {
		summarize("Mounted at %s. There is more in %s, which is not listed.", mountpoint, filepath.Join(mountpoint, tree.SpecialDir))
	}
}

// octal is a flag of permission bits.
type octal uint32

func (o *octal) Type() string   { return "mode" }
func (o *octal) String() string { return fmt.Sprintf("%03o", uint32(*o)) }

func (o *octal) Set(text string) error {
	bits, err := strconv.ParseUint(text, 8, 9)
	if err != nil {
		return fmt.Errorf("write octal permissions, such as 027")
	}
	*o = octal(bits)
	return nil
}
