package main

import (
	"errors"
	"io"
	"os"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// guardedStdout returns stdout, which refuses binary if it is a terminal.
func guardedStdout() io.Writer {
	if isTerminal(os.Stdout) {
		return &textOnly{dst: os.Stdout}
	}
	return os.Stdout
}

var errBinary = errors.New("refusing to print binary to a terminal: redirect it to a file, or pipe it to a program")

// textOnly checks every write, since an escape sequence can hide deep in a file.
type textOnly struct {
	dst io.Writer
	// partial is the start of a character that the last write ended in.
	partial []byte
}

func (w *textOnly) Write(p []byte) (int, error) {
	data := append(w.partial, p...)
	end := 0
	for end < len(data) && utf8.FullRune(data[end:]) {
		r, size := utf8.DecodeRune(data[end:])
		if r == utf8.RuneError && size == 1 || unicode.IsControl(r) && r != '\n' && r != '\t' && r != '\r' {
			return 0, errBinary
		}
		end += size
	}
	w.partial = data[end:]
	if _, err := w.dst.Write(data[:end]); err != nil {
		return 0, err
	}
	return len(p), nil
}
