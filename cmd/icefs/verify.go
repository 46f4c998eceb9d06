package main

import (
	"bufio"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"icefs/internal/base/text"
	"icefs/internal/inspect/verify"
	"icefs/internal/table"
)

func newVerifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify [flags] TABLE",
		Short: "Authenticate every byte of a table, and report what is wrong",
		Long: `Authenticate every byte of a table, and report all that is damaged, unprotected
or left over. It changes nothing, and exits 1 if a finding is an error.

A file that is not encrypted has no tags. Verify checks its size and that it
parses, so a changed value can pass; ORC is only read. --rows does not check the
bounds and counts inside lists, maps, variants and shapes.

` + tableHelp + `

Errors:
  corrupt             fails authentication, or has no key and cannot be parsed
  unsupported         past a limit, or icefs cannot parse it; the file may be sound
  truncated           shorter than it was written
  trailing-bytes      longer than it was written
  missing             a snapshot needs it, and it is not there
  unmapped            it lies outside the table's folder, and needs a --map
  unreadable          the disk, the store or the KMS failed; the file may be sound
  no-key              it is encrypted, and its key is not recorded
  plaintext-snapshot  a snapshot has no key, so anyone could have forged it
  newer-metadata      a metadata file that was passed over is, or may be, newer
  incomplete          a list may have been cut, or --history could not read all
  exposed-keys        an unencrypted manifest or list holds keys
  invalid             Java or rows refuses a snapshot, though no file is damaged
  wrong-statistics    with --rows: a bound, count or partition value does not hold
  metadata-mismatch   the metadata file is not what the catalog committed
Warnings:
  plaintext           not encrypted, in an encrypted table
  no-length           no trusted length, so truncation cannot be ruled out
  size-mismatch       its parent records another size
  orphan              no retained snapshot refers to it, and it predates the metadata
  cleanup-risk        a written file that orphan cleanup would delete: mount with --rw
  borrowed-key        only --history makes it readable, so engines cannot read it
  nonstandard         icefs reads it, and Java does not
Notes:
  unauthenticated     holds bytes that no tag covers
  unused-key          keys that no snapshot uses, and the files that they still open
  not-encrypted       the whole table is plaintext

` + exitCodeHelp,
		Example: `  icefs verify /data/warehouse/orders --key-file keys.json
  icefs verify -r /data/warehouse --key-file keys.json
  icefs verify /data/warehouse/orders --key-file keys.json --quick --json | jq -r .code`,
		Args: needs("TABLE"),
	}
	flags := addTableFlags(command, examines)
	flags.addSnapshotFlag(command)
	flags.addRecursiveFlag(command)
	var options verify.Options
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each finding")
	command.Flags().BoolVar(&options.Quick, "quick", false, "read lists and manifests and check sizes, but read no data")
	command.Flags().BoolVar(&options.Rows, "rows", false, "also decode every row, and check the manifests' bounds, counts and partition values")
	command.Flags().BoolVar(&options.Strict, "strict", false, "report warnings as errors")
	command.MarkFlagsMutuallyExclusive("quick", "rows")
	command.RunE = func(command *cobra.Command, args []string) error {
		if flags.recursive {
			return verifyWarehouse(command, flags, args[0], options, *asJSON)
		}
		t, err := flags.openToExamine(command.Context(), args[0])
		if err != nil {
			return err
		}
		defer t.Close()
		summary, err := printFindings(command, t, "", options, *asJSON)
		if err != nil {
			return err
		}
		if !*asJSON {
			summarizeChecks(summary, options)
		}
		summarizeUnjudged(summary)
		if err := failOnMismatch(t); err != nil {
			return err
		}
		if !*asJSON {
			adviseAfterVerify(command, args[0], t, summary)
		}
		if summary.Errors > 0 {
			return exitStatus(exitFailed)
		}
		return nil
	}
	return command
}

// printFindings names the table in each finding, if it has a path in a warehouse.
func printFindings(command *cobra.Command, t *table.Table, tablePath string, options verify.Options, asJSON bool) (verify.Summary, error) {
	bar := newProgress("verifying", true)
	defer bar.Close()
	bar.Expect(t.Files().Index().Progress().Bytes)
	if options.Rows { // each file is read twice
		bar.Expect(t.Files().Index().Progress().Bytes)
	}
	options.Advance = bar.Advance
	out := bufio.NewWriter(os.Stdout)
	return verify.Run(command.Context(), t, options, func(finding verify.Finding) error {
		if err := (tableFinding{tablePath, finding}).print(out, asJSON); err != nil {
			return err
		}
		bar.Clear()
		return out.Flush() // the next finding may be hours away
	})
}

// A tableFinding is a line of verify's output.
type tableFinding struct {
	Table string `json:"table,omitempty"`
	verify.Finding
}

// print has fixed columns, since findings are printed as they come.
func (finding tableFinding) print(out io.Writer, asJSON bool) error {
	if asJSON {
		return text.NewJSONEncoder(out).Encode(finding)
	}
	about := finding.Message
	if finding.Path != nil {
		about = *finding.Path + ": " + about
	}
	if finding.Table != "" {
		about = finding.Table + ": " + about
	}
	label := fmt.Sprintf("%-*s  %-*s", len(verify.Warning), finding.Severity, len(verify.PlaintextSnapshot), finding.Code)
	_, err := fmt.Fprintf(out, "%s  %s\n", severityColours[finding.Severity].paint(label, hasColour(os.Stdout)), text.Escape(about))
	return err
}

var severityColours = map[verify.Severity]colour{verify.Error: red, verify.Warning: yellow, verify.Note: cyan}

const notEncrypted = "The table is not encrypted."

func summarizeChecks(s verify.Summary, options verify.Options) {
	how := ""
	if options.Quick {
		how = " without reading the data"
	} else if options.Rows {
		how = " and their rows"
	}
	summarize("Checked %s (%s)%s: %s, %s, %s.", text.Count(s.Files, "file"), humanize.IBytes(uint64(s.Bytes)), how,
		text.Count(s.Errors, "error"), text.Count(s.Warnings, "warning"), text.Count(s.Notes, "note"))
	if s.Plaintext {
		summarize(notEncrypted)
	}
}

// summarizeUnjudged tells of the files that have no finding and yet were not found sound.
func summarizeUnjudged(s verify.Summary) {
	if s.Unattributed > 0 {
		caution("%s could not be attributed: an unreadable snapshot, list or manifest may name such files, so do not delete them.", text.Count(s.Unattributed, "file"))
	}
	if s.Newer > 0 {
		caution("Left out %s written after the metadata file: a later commit may name such files.", text.Count(s.Newer, "file"))
	}
	if s.Skipped > 0 {
		caution("Left out %s that could not be read, and that no retained snapshot needs.", text.Count(s.Skipped, "file"))
	}
}

func adviseAfterVerify(command *cobra.Command, name string, t *table.Table, s verify.Summary) {
	switch {
	case s.FirstBroken == "" || t.Options().Snapshot != "":
	case s.NewestWhole == nil:
		summarize("No snapshot is whole.")
	default:
		whole, which := s.NewestWhole, ""
		if whole.ID == t.Meta().CurrentSnapshotID {
			which = ", the current one"
		} else if whole.Expired {
			which = ", expired"
		}
		summarize("The newest whole snapshot is %d (%s%s).", whole.ID, whole.Time().Format(table.TimeLayout), which)
	}
	switch {
	case s.FirstBroken != "":
		suggest(command, name, "explain", asArgument(s.FirstBroken))
		if s.NewestWhole == nil || s.NewestWhole.ID != t.Meta().CurrentSnapshotID {
			suggestRepair(command, name)
		}
	case s.Errors > 0:
		suggest(command, name, "log")
	}
}
