// Package wording names a setting as its reader knows it. Every message is written with the
// command's flags, and a Go program gets the fields of its options in their place.
package wording

import (
	"context"
	"log/slog"
	"regexp"
	"strings"
)

// An Audience is who reads messages.
type Audience int

// The audiences.
const (
	Command Audience = iota
	Program
)

var fields = map[string]string{
	"--accept":      "Options.Accept",
	"--allow-other": "Options.AllowOther",
	"--as-of":       "Options.AsOf",
	"--catalog":     "Options.Catalog",
	"--columns":     "Query.Columns",
	"--conf":        "Options.Properties",
	"--history":     "Options.History",
	"--key-file":    "Options.KeyFile",
	"--key-id":      "Options.KeyID",
	"--location":    "Options.Location",
	"--map":         "Options.Mappings",
	"--rw":          "Options.Writable",
	"--snapshot":    "Options.Snapshot",
	"leave out -r":  "use Open",
}

// flagOrQuote also matches a command to run and a user's quoted text, so that nothing in those is taken for a flag.
var flagOrQuote = regexp.MustCompile("`[^`]*`" + `|"(\\.|[^"\\])*"|(^|[ (])(--[\w-]+(\.\w|/)?|leave out -r\b)`)

func forProgram(message string) string {
	return flagOrQuote.ReplaceAllStringFunc(message, func(match string) string {
		flag := strings.TrimLeft(match, " (")
		if field, known := fields[flag]; known {
			return strings.TrimSuffix(match, flag) + field
		}
		return match
	})
}

// Reword returns err in the audience's words. errors.Is and errors.As see through it.
func (a Audience) Reword(err error) error {
	if a == Command || err == nil || forProgram(err.Error()) == err.Error() {
		return err
	}
	return reworded{err}
}

type reworded struct{ cause error }

func (r reworded) Error() string { return forProgram(r.cause.Error()) }
func (r reworded) Unwrap() error { return r.cause }

// Logger returns a logger that passes records on in the audience's words. For nil, it discards them.
func (a Audience) Logger(log *slog.Logger) *slog.Logger {
	switch {
	case log == nil:
		return slog.New(slog.DiscardHandler)
	case a == Command:
		return log
	}
	return slog.New(handler{log.Handler()})
}

type handler struct{ slog.Handler }

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs)}
}
func (h handler) WithGroup(name string) slog.Handler { return handler{h.Handler.WithGroup(name)} }

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	passed := slog.NewRecord(record.Time, record.Level, forProgram(record.Message), record.PC)
	for attr := range record.Attrs {
		if err, isError := attr.Value.Any().(error); isError {
			attr.Value = slog.AnyValue(Program.Reword(err))
		}
		passed.AddAttrs(attr)
	}
	return h.Handler.Handle(ctx, passed)
}
