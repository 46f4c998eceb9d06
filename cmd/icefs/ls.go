package main

import (
	"bufio"
	"cmp"
	"context"
	"os"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/table"
)

func newLsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "ls TABLE",
		Short: "List every file with its kind, envelope and status",
		Long: `Ls lists the files in a table's folder, and those that its snapshots need. A
status is what is known without reading the data; --hash reads it all.

` + tableHelp,
		Example: `  icefs ls warehouse/orders --key-file keys.json
  icefs ls warehouse/orders --key-file keys.json --json --hash > examined.jsonl`,
		Args: needs("TABLE"),
	}
	f := addTableFlags(command)
	f.addSnapshotFlag(command)
	l := &listing{}
	command.Flags().BoolVar(&l.json, "json", false, "print one JSON object for each file")
	command.Flags().BoolVar(&l.hash, "hash", false, "add the SHA-256 of each file, decrypted and as stored")
	command.RunE = func(command *cobra.Command, args []string) error {
		t, err := f.openToExamine(command.Context(), args[0])
		if err != nil {
			return err
		}
		if err := l.print(command.Context(), t); err != nil || l.json {
			return err
		}
		summarize("%s, %s; %d cannot be read.", text.Count(l.files, "file"), humanize.IBytes(uint64(l.bytes)), l.unreadable)
		if l.unreadable > 0 {
			suggest(command, args[0], "explain", asArgument(cmp.Or(l.firstNeeded, l.firstUnreadable)))
		} else {
			suggest(command, args[0], "verify")
		}
		return nil
	}
	return command
}

// A listing prints as it goes, in columns of fixed widths: a table can have millions of files.
type listing struct {
	json, hash bool

	files, unreadable, bytes     int64
	firstUnreadable, firstNeeded string
}

func (l *listing) print(ctx context.Context, t *table.Table) (err error) {
	out := bufio.NewWriterSize(os.Stdout, 256<<10)
	defer func() { err = cmp.Or(err, out.Flush()) }()
	encoder := text.NewJSONEncoder(out)
	if !l.json {
		_ = l.writeRow(out, "STATUS", "KIND", "ENVELOPE", "SIZE", "SHA-256", "STORED SHA-256", "PATH") // Flush reports a failure
	}
	printFile := func(file table.Hashed) error {
		switch {
		case l.json && l.hash:
			return encoder.Encode(file)
		case l.json:
			return encoder.Encode(file.Record)
		}
		l.count(file.Record)
		return l.writeRow(out, string(file.Status), file.Kind.String(), string(file.Envelope),
			strconv.FormatInt(file.Size, 10), orDash(file.SHA256), orDash(file.StoredSHA256), file.Path)
	}
	if !l.hash {
		return t.Records(ctx, func(r table.Record) error { return printFile(table.Hashed{Record: r}) })
	}
	bar := newProgress("hashing", true)
	defer bar.Close()
	bar.Expect(2 * t.Index.Progress().Bytes) // each file is read as stored, and decrypted
	hash := func(r table.Record) table.Hashed { return t.Hash(ctx, r, bar.Advance) }
	onTerminal := isTerminal(os.Stdout)
	return table.Examine(ctx, t, hash, func(_ table.Record, file table.Hashed) error {
		if err := printFile(file); err != nil || !onTerminal {
			return err
		}
		bar.Clear()
		return out.Flush()
	})
}

// writeRow pads by hand, since fmt would take longer than reading the manifests.
func (l *listing) writeRow(out *bufio.Writer, status, kind, envelope, size, hash, storedHash, path string) error {
	row := out.AvailableBuffer()
	cell := func(text string, width int) {
		row = append(row, text...)
		for range max(width-len(text), 0) + 2 {
			row = append(row, ' ')
		}
	}
	cell(status, 10)
	cell(kind, 16)
	cell(envelope, 8+max(12-len(size), 0)) // the size is aligned to the right
	cell(size, 0)
	if l.hash {
		cell(hash, 64)
		cell(storedHash, 64)
	}
	_, err := out.Write(append(append(row, text.Escape(path)...), '\n'))
	return err
}

func (l *listing) count(r table.Record) {
	l.files++
	l.bytes += r.Size
	if r.Status != fault.OK {
		l.unreadable++
		l.firstUnreadable = cmp.Or(l.firstUnreadable, r.Path)
		if r.File.Needed {
			l.firstNeeded = cmp.Or(l.firstNeeded, r.Path)
		}
	}
}

func orDash(value *string) string {
	if value == nil {
		return "-"
	}
	return *value
}
