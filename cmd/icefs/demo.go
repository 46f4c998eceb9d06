package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"icefs/internal/base/demo"
	"icefs/internal/base/text"
	"icefs/internal/connect"
	"icefs/internal/store"
)

func newDemoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "demo",
		Short: "Mount a small encrypted table, and show what to try",
		Long: `Demo unpacks a table that Apache Iceberg for Java encrypted, and mounts it until
you press Ctrl-C. Then it removes what it made.`,
		Example: "  icefs demo\n  icefs demo --dir playground",
		Args:    needs(),
	}
	dirFlag := command.Flags().String("dir", "", "unpack into this `DIR`, not a temporary folder")
	command.RunE = func(command *cobra.Command, _ []string) error {
		dir, cleanUp, err := makeDemoDir(*dirFlag)
		if err != nil {
			return err
		}
		defer cleanUp()
		table, keyFile, err := demo.Unpack(dir)
		if err != nil {
			return err
		}
		if err := demo.AllowCommits(table); err != nil {
			return err
		}
		mountpoint := filepath.Join(dir, "mnt")
		if err := os.Mkdir(mountpoint, 0o700); err != nil {
			return err
		}
		f := newMountFlags(&tableFlags{options: connect.Options{KeyFiles: []string{keyFile}, Writable: true}})
		f.restAddress = "127.0.0.1:0"
		return f.serve(command.Context(), table, mountpoint, func() error {
			_, err := fmt.Printf(demoTour, text.Escape(mountpoint), text.Shell("cd", dir), text.Shell(ownName()))
			return err
		})
	}
	return command
}

const demoTour = `An encrypted Iceberg table is mounted at %s

In another terminal, try:

  %s
  head -qc4 orders/data/*/*.parquet; echo   # as stored: PARE, encrypted Parquet
  head -qc4 mnt/data/*/*.parquet; echo      # through icefs: PAR1, plain Parquet

See its rows, and where an erased customer's data still lies:

  %[3]s rows orders --limit 5 --key-file keys.json
  %[3]s find orders customer=customer-0042 --key-file keys.json

Look into it with Unix tools:

  head -3 mnt/.icefs/rows/current.jsonl
  grep -rc customer-0042 mnt/.icefs/json/data
  diff -rq mnt/.icefs/refs/before-erasure mnt/.icefs/current

Ask what it is, and whether it is intact:

  %[3]s info orders --key-file keys.json
  %[3]s log orders --key-file keys.json
  %[3]s verify orders --key-file keys.json
  %[3]s explain orders .icefs/current/manifest-list.avro --key-file keys.json

Change it with DuckDB, and see the encrypted commit:

  duckdb -init mnt/.icefs/attach.sql -c "update lake.default.orders set item = 'kite' where id = 601"
  %[3]s log orders --key-file keys.json

Press Ctrl-C to unmount and clean up.
`

// ownName returns how to run this program from another folder. After `go run` it is not on the PATH.
func ownName() string {
	self, err := os.Executable()
	if onPath, lookErr := exec.LookPath("icefs"); err != nil || lookErr == nil && store.ResolvePath(onPath) == self {
		return "icefs"
	}
	return self
}

// makeDemoDir returns a folder that holds none of the demo's names, and a
// function that removes only what the demo made.
func makeDemoDir(dir string) (_ string, cleanUp func(), err error) {
	created := true
	if dir == "" {
		dir, err = os.MkdirTemp("", "icefs-demo-")
	} else if _, statErr := os.Stat(dir); statErr == nil {
		created = false
	} else {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", nil, err
	}
	dir = store.ResolvePath(dir)
	for _, name := range []string{"mnt", "orders", "keys.json"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); !os.IsNotExist(err) {
			return "", nil, fmt.Errorf("%s is in the demo's way: name a new or empty folder with --dir", filepath.Join(dir, name))
		}
	}
	return dir, func() {
		_ = os.RemoveAll(filepath.Join(dir, "orders"))
		_ = os.Remove(filepath.Join(dir, "keys.json"))
		_ = os.Remove(filepath.Join(dir, "mnt"))
		if created {
			_ = os.Remove(dir)
		}
	}, nil
}
