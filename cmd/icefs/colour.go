package main

import (
	"os"

	"icefs/internal/base/fault"
)

// A colour is the parameter of an ANSI escape sequence. It never carries a meaning that the text lacks.
type colour string

const (
	noColour colour = ""
	bold     colour = "1"
	faint    colour = "2"
	red      colour = "31"
	green    colour = "32"
	yellow   colour = "33"
	cyan     colour = "36"
)

// hasColour follows no-color.org.
func hasColour(file *os.File) bool {
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && isTerminal(file)
}

// paint colours text that has been escaped, if on is set.
func (c colour) paint(escaped string, on bool) string {
	if c == noColour || !on {
		return escaped
	}
	return "\x1b[" + string(c) + "m" + escaped + "\x1b[0m"
}

// statusColour is red for damage or a lost key, and yellow for a file that may be sound but cannot be read here.
func statusColour(status fault.Status) colour {
	switch {
	case status == fault.OK:
		return green
	case status.IsBroken():
		return red
	case status.IsFailure():
		return yellow
	}
	return noColour
}
