package logging

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"time"

	"icefs/internal/base/text"
)

const maxFileSize = 16 << 20

// DefaultFile returns the log that a user's daemons share, or "" if the user has no home.
func DefaultFile() string {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "icefs", "icefs.log")
	}
	home := os.Getenv("HOME")
	if account, err := user.Current(); !filepath.IsAbs(home) && err == nil { // mount(8) clears the environment
		home = account.HomeDir
	}
	if !filepath.IsAbs(home) {
		return ""
	}
	return filepath.Join(home, ".local", "state", "icefs", "icefs.log")
}

// CheckFile makes sure that a log file can be written.
func CheckFile(name string) error { return appendLine(name, "") }

// fileSink appends lines, marked with label, to a file that it creates at the
// first line. It opens the file for each, so anything may rotate it, and
// itself keeps one older file.
func fileSink(name, label string) func(Entry) {
	return func(entry Entry) {
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && info.Size() > maxFileSize {
			_ = os.Rename(name, name+".1")
		}
		// There is nowhere to report that a log cannot be written. status.json still has the entry.
		_ = os.MkdirAll(filepath.Dir(name), 0o700)
		_ = appendLine(name, fmt.Sprintf("%s %s %s: %s\n", entry.Time.UTC().Format(time.RFC3339), entry.Level, text.Escape(label), entry.Message))
	}
}

func appendLine(name, line string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line)
	return errors.Join(err, file.Close())
}
