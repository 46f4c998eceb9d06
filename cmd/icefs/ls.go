package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/inspect/survey"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
)

func newLsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "ls TABLE",
		Short: "List every file with its kind, envelope and status",
		Long: `Ls lists the files in a table's folder, and those that its snapshots need. A
status is what is known without reading the data; --hash reads it all.

--no-key is for a custodian who must not decrypt. It lists and hashes what is in
the folder, and puts the table's UUID, its metadata file, the time and icefs's
version on record: in the first lines, or with --json in every line.

` + tableHelp,
		Example: `  icefs ls warehouse/orders --key-file keys.json
  icefs ls warehouse/orders --key-file keys.json --json --hash > examined.jsonl
  icefs ls warehouse/orders --no-key --hash > handed-over.txt`,
		Args: needs("TABLE"),
	}
	f := addTableFlags(command, reads)
	f.addSnapshotFlag(command)
	f.addNoKeyFlag(command, "snapshot", "as-of")
	f.addRecursiveFlag(command)
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each file")
	hash := command.Flags().Bool("hash", false, "add the SHA-256 of each file, decrypted and as stored")
	command.RunE = func(command *cobra.Command, args []string) error {
		return f.forTables(command.Context(), args[0], func(at target, t *table.Table) error {
			if err := prepareToExamine(command.Context(), t); err != nil {
				return err
			}
			l := &listing{at: at, json: *asJSON, hash: *hash, coloured: hasColour(os.Stdout)}
			if f.noKey {
				l.custody = &custody{t.Meta().UUID, t.Source().URI(), time.Now().UTC().Truncate(time.Second), buildVersion()}
			}
			if t.Keys().Err() != nil {
				t.Log().Warn("without a key the manifests cannot be read, so this lacks any file that is missing or lies outside the table's folder")
			}
			err := l.print(command.Context(), t)
			if err == nil && !l.json {
				l.summarize(command, t)
			}
			return err
		})
	}
	return command
}

func (l *listing) summarize(command *cobra.Command, t *table.Table) {
	if t.Keys().Err() != nil {
		summarize("%s, %s; none was decrypted.", text.Count(l.files, "file"), humanize.IBytes(uint64(l.bytes)))
		return
	}
	summarize("%s, %s; %d cannot be read.", text.Count(l.files, "file"), humanize.IBytes(uint64(l.bytes)), l.unreadable)
	if l.unreadable > 0 {
		suggest(command, l.at.name, "explain", asArgument(cmp.Or(l.firstNeeded, l.firstUnreadable)))
	}
}

// A listing prints as it goes, in columns of fixed widths: a table can have millions of files.
type listing struct {
	at                   target
	json, hash, coloured bool
	custody              *custody

	files, unreadable, bytes     int64
	firstUnreadable, firstNeeded string
}

// custody says which table was listed, when, and by what. In JSON every line
// has it, since a line of another shape would break the programs that read them.
type custody struct {
	TableUUID string    `json:"table_uuid"`
	Metadata  string    `json:"metadata"`
	ListedAt  time.Time `json:"listed_at"`
	Version   string    `json:"icefs_version"`
}

func (l *listing) print(ctx context.Context, t *table.Table) (err error) {
	out := bufio.NewWriterSize(os.Stdout, 256<<10)
	defer func() { err = cmp.Or(err, out.Flush()) }()
	encoder := text.NewJSONEncoder(out)
	if !l.json {
		l.at.writeHeading(out)
	}
	if c := l.custody; c != nil && !l.json {
		_, _ = fmt.Fprintf(out, "# table UUID: %s\n# metadata:   %s\n# listed at:  %s\n# by:         icefs %s\n", // Flush reports a failure
			text.Escape(c.TableUUID), text.Escape(c.Metadata), c.ListedAt.Format(time.RFC3339), c.Version)
	}
	if !l.json {
		_ = l.writeRow(out, "STATUS", "KIND", "ENVELOPE", "SIZE", "SHA-256", "STORED SHA-256", "PATH") // Flush reports a failure
	}
	printFile := func(file survey.Hashed) error {
		switch {
		case l.json && l.hash:
			return encoder.Encode(struct {
				Table string `json:"table,omitempty"`
				survey.Hashed
				*custody
			}{l.at.path, file, l.custody})
		case l.json:
			return encoder.Encode(struct {
				Table string `json:"table,omitempty"`
				inventory.Record
				*custody
			}{l.at.path, file.Record, l.custody})
		}
		l.count(file.Record)
		return l.writeRow(out, string(file.Status), file.Kind.String(), string(file.Envelope),
			strconv.FormatInt(file.Size, 10), orDash(file.SHA256), orDash(file.StoredSHA256), file.Path)
	}
	if !l.hash {
		return inventory.Each(ctx, t, func(r inventory.Record) error { return printFile(survey.Hashed{Record: r}) })
	}
	bar := newProgress("hashing", true)
	defer bar.Close()
	bar.Expect(2 * t.Files().Index().Progress().Bytes) // each file is read as stored, and decrypted
	hash := func(r inventory.Record) survey.Hashed { return survey.Hash(ctx, t.Files(), r, bar.Advance) }
	onTerminal := isTerminal(os.Stdout)
	return inventory.Examine(ctx, t, hash, func(_ inventory.Record, file survey.Hashed) error {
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
	painted := statusColour(fault.Status(status)).paint(status, l.coloured)
	cell(painted, 10+len(painted)-len(status))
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

func (l *listing) count(r inventory.Record) {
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
