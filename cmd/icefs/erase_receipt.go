package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/erase"
)

// A receiptFile gets a line for each table, after those of earlier runs.
type receiptFile struct {
	name string
	file *os.File
	// end is where the next line goes, over any notice. It is -1 for a pipe or a terminal, which get no notices.
	end int64
}

// prepare finds out before anything is deleted whether the receipt can be written.
func (r *receiptFile) prepare(t *table.Table, willWrite bool) error {
	if r.name == "" {
		return nil
	}
	path := store.ResolvePath(r.name)
	own := t.Files().Folder().URI("")
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if isTableFolder(dir) || store.Scheme(own) == "file" && dir == store.ResolvePath(store.Canonical(own)) {
			return fault.Usagef("the receipt has the erased value, so it cannot lie in the table's folder %s: give --receipt another place", dir)
		}
	}
	if r.file != nil || !willWrite {
		return nil
	}
	if err := r.open(); err != nil {
		r.close()
		return fmt.Errorf("nothing was changed, because --receipt cannot be written: %w", err)
	}
	return nil
}

// isTableFolder also knows the tables that -r has yet to reach.
func isTableFolder(dir string) bool {
	files, _ := os.ReadDir(filepath.Join(dir, "metadata"))
	return slices.ContainsFunc(files, func(file os.DirEntry) bool { return tablemeta.IsMetadataName(file.Name()) })
}

func (r *receiptFile) open() (err error) {
	r.file, err = os.OpenFile(r.name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := r.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		r.end = -1
		return err
	}
	if syscall.Flock(int(r.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
		return fmt.Errorf("another erase is writing to %s: wait for it, or name another file", r.name)
	}
	if err := r.file.Chmod(0o600); err != nil {
		return err
	}
	r.end, err = r.file.Seek(0, io.SeekEnd)
	if err != nil || r.end == 0 {
		return err
	}
	last := make([]byte, 1)
	if _, err := r.file.ReadAt(last, r.end-1); err != nil || last[0] == '\n' {
		return err
	}
	r.end++
	_, err = r.file.WriteString("\n")
	return err
}

func (r *receiptFile) write(receipt erase.Receipt) error {
	var line bytes.Buffer
	err := text.NewJSONEncoder(&line).Encode(receipt)
	if err == nil && r.end >= 0 {
		err = r.writeAtEnd(line.Bytes(), receipt.IsNotice())
	} else if err == nil && !receipt.IsNotice() {
		_, err = r.file.Write(line.Bytes())
	}
	if err != nil && !receipt.IsNotice() {
		_, _ = os.Stderr.Write(line.Bytes()) // nothing else has the hashes now
	}
	if err != nil {
		return fmt.Errorf("--receipt cannot be written: %w", err)
	}
	return nil
}

func (r *receiptFile) writeAtEnd(line []byte, isNotice bool) error {
	if _, err := r.file.WriteAt(line, r.end); err != nil {
		return err
	}
	end := r.end + int64(len(line))
	if err := r.file.Truncate(end); err != nil {
		return err
	}
	if !isNotice {
		r.end = end
	}
	return r.file.Sync()
}

func (r *receiptFile) close() {
	if r.file != nil {
		_ = r.file.Close() // each line was synced
		r.file = nil
	}
}
