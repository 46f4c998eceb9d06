// Package logging writes log/slog records as short lines for people, and
// remembers the latest failures.
package logging

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"icefs/internal/base/text"
)

const (
	keptFailures = 50
	// A failing read is tried page by page, and each try would log the same line.
	repeatPause = 10 * time.Second
)

// An Entry is a logged line.
type Entry struct {
	Time    time.Time  `json:"time"`
	Level   slog.Level `json:"level"`
	Message string     `json:"message"`
}

// A Log is a slog.Handler that passes each line to a sink.
type Log struct {
	level slog.Level

	mu     sync.Mutex
	sink   func(Entry)
	file   string
	recent []Entry
}

// New returns a log of the records at level and above.
func New(level slog.Level, sink func(Entry)) *Log { return &Log{level: level, sink: sink} }

// Behind returns the Log that a logger writes to, or nil for any other logger.
func Behind(logger *slog.Logger) *Log {
	ours, _ := logger.Handler().(handler)
	return ours.log
}

// ToFile sends all further lines to a file, marked with label.
func (l *Log) ToFile(name, label string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.file, l.sink = name, fileSink(name, label)
}

// File returns the name that ToFile was given, or "".
func (l *Log) File() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file
}

// Recent returns the latest warnings and errors, oldest first.
func (l *Log) Recent() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]Entry{}, l.recent...)
}

// Logger returns a logger that writes here.
func (l *Log) Logger() *slog.Logger { return slog.New(handler{log: l}) }

func (l *Log) write(entry Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry.Level >= slog.LevelWarn {
		if slices.ContainsFunc(l.recent, func(e Entry) bool { return e.Message == entry.Message && entry.Time.Sub(e.Time) < repeatPause }) {
			return
		}
		l.recent = append(l.recent[max(len(l.recent)+1-keptFailures, 0):], entry)
	}
	l.sink(entry)
}

type handler struct {
	log   *Log
	attrs []slog.Attr
}

func (h handler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.log.level }
func (h handler) WithGroup(string) slog.Handler                    { return h }

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.log, slices.Concat(h.attrs, attrs)}
}

func (h handler) Handle(_ context.Context, record slog.Record) error {
	var fields, cause strings.Builder
	record = record.Clone()
	record.AddAttrs(h.attrs...)
	record.Attrs(func(attr slog.Attr) bool {
		if attr.Key == "error" {
			fmt.Fprintf(&cause, ": %v", attr.Value.Resolve())
		} else {
			fmt.Fprintf(&fields, " %s=%s", attr.Key, text.Shell(attr.Value.Resolve().String()))
		}
		return true
	})
	h.log.write(Entry{record.Time, record.Level, text.Escape(record.Message + fields.String() + cause.String())})
	return nil
}
