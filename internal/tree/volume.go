package tree

import (
	"context"

	"icefs/internal/base/fault"
	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/table/envelope"
	"icefs/internal/table/inventory"
)

var _ vfs.Volume = (*Tree)(nil)

// Attach makes .icefs/table point into the mount, unless Options.Location stands for it.
func (t *Tree) Attach(mountpoint string) (vfs.Traits, error) {
	table := t.Table()
	traits := vfs.Traits{Source: table.Options().Name, Slow: table.Files().Folder().Capabilities().Slow, Writer: t.Writer(), Meter: t.options.Metrics}
	if mountpoint == "" {
		return traits, nil
	}
	if _, inside := store.Within(table.Files().Folder().URI(""), mountpoint); inside {
		return traits, fault.Usagef("the mountpoint %s overlaps the table's folder %s: mount somewhere else", mountpoint, table.Files().Folder().URI(""))
	}
	if t.options.Location == "" {
		t.changing.Lock()
		defer t.changing.Unlock()
		t.showAt(t.Table(), mountpoint)
	}
	return traits, table.Options().Dialer.Avoid(mountpoint)
}

// Detach lets Close publish the files that only waited for the kernel to release them.
func (t *Tree) Detach() { t.detached.Store(true) }

// Usage counts the files that have been indexed so far.
func (t *Tree) Usage() vfs.Usage {
	progress := t.Table().Files().Index().Progress()
	usage := vfs.Usage{Files: int64(progress.Files), Bytes: progress.Bytes}
	if t.writable {
		usage.FreeBytes = store.FreeSpace(t.Table().Files().Folder())
	}
	return usage
}

const xattrPrefix = "user.icefs."

var xattrNames = []string{xattrPrefix + "kind", xattrPrefix + "envelope", xattrPrefix + "status", xattrPrefix + "location", xattrPrefix + "reason"}

// XattrNames lists the attributes that stored files have.
func (t *Tree) XattrNames(path string) []string { return XattrNames(path) }

// XattrNames is the method, for a table that is not open.
func XattrNames(path string) []string {
	if !IsStored(path) {
		return nil
	}
	return xattrNames
}

// Xattr returns a field of the line that `icefs ls` has for a file.
func (t *Tree) Xattr(ctx context.Context, path, name string) (string, error) {
	record, err := inventory.Describe(ctx, t.Table(), path)
	if record.Status == fault.Missing {
		if _, unpublished, _ := t.written.Stat(ctx, path); unpublished {
			record = inventory.Record{Envelope: envelope.AGS1, Status: fault.OK}
		}
	}
	values := map[string]string{
		"kind": record.Kind.String(), "envelope": string(record.Envelope), "status": string(record.Status), "location": record.File.Location,
	}
	if record.Reason != nil {
		values["reason"] = *record.Reason
	}
	return values[name[len(xattrPrefix):]], err
}
