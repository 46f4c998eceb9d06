// Command icebergids reads a plain table with iceberg-go: icebergids METADATA [SNAPSHOT].
// It prints the snapshot's id column as a JSON array. Without a snapshot it only loads the table.
// icebergids append SETTINGS NAMESPACE.TABLE ID writes as an engine does, and then prints the table's ids.
// If a system call failed, the exit code is its errno.
//
// It is a program of its own because iceberg-go's scanner takes a tenth of a
// second to initialise, and the command's tests start their own binary for every run of icefs.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"github.com/apache/arrow-go/v18/arrow/array"
	icebergio "github.com/apache/iceberg-go/io"
	icebergtable "github.com/apache/iceberg-go/table"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code := syscall.Errno(255)
		errors.As(err, &code)
		os.Exit(int(code))
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("usage: icebergids METADATA [SNAPSHOT]")
	}
	if args[0] == "append" && len(args) == 4 {
		return appendID(ctx, args[1], args[2], args[3])
	}
	plain, err := icebergtable.NewFromLocation(ctx, []string{"t"}, args[0], icebergio.LoadFSFunc(nil, args[0]), nil)
	if err != nil || len(args) == 1 {
		return err
	}
	snapshot, err := strconv.ParseInt(args[1], 10, 64)
	if err != nil {
		return err
	}
	return printIDs(ctx, plain, snapshot)
}

func printIDs(ctx context.Context, plain *icebergtable.Table, snapshot int64) error {
	rows, err := plain.Scan(icebergtable.WithSnapshotID(snapshot), icebergtable.WithSelectedFields("id")).ToArrowTable(ctx)
	if err != nil {
		return err
	}
	defer rows.Release()
	var ids []int64
	for _, chunk := range rows.Column(0).Data().Chunks() {
		ids = append(ids, chunk.(*array.Int64).Int64Values()...)
	}
	return json.NewEncoder(os.Stdout).Encode(ids)
}
