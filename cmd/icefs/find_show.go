package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/rivo/uniseg"

	"icefs/internal/base/text"
	"icefs/internal/format/spell"
	"icefs/internal/scan"
)

const (
	hitWidth  = 120
	hitIndent = "    "
)

// jsonPiece matches up to the next comma that is not in a string.
var jsonPiece = regexp.MustCompile(`(?:"(?:[^"\\]|\\.)*"|[^",])*,?`)

// A hitWriter shows each hit as a few short lines: its place, its data, and what became of it.
type hitWriter struct {
	out      *results
	coloured bool
}

func newHitWriter(out *results) hitWriter { return hitWriter{out, hasColour(os.Stdout)} }

func (w hitWriter) write(hit scan.Hit) error {
	kind, data := string(hit.Kind), string(hit.Row)
	if hit.Row == nil && hit.Column == "" {
		data = string(hit.Value)
	} else if hit.Row == nil {
		data = "{" + spell.Key(hit.Column) + string(hit.Value) + "}"
	} else if hit.Pos >= 0 {
		kind += fmt.Sprint(" ", hit.Pos)
	}
	var lines strings.Builder
	fmt.Fprintf(&lines, "%s in %s\n", bold.paint(kind, w.coloured), text.Escape(hit.Path))
	add := func(c colour, pieces ...string) {
		for _, line := range fillLines(pieces) {
			lines.WriteString(hitIndent + c.paint(line, w.coloured) + "\n")
		}
	}
	switch {
	case hit.Cut:
		add(noColour, data, ", which is how the value begins")
	case len(data) > hitWidth-len(hitIndent):
		add(noColour, jsonPiece.FindAllString(data, -1)...)
	default:
		add(noColour, data)
	}
	switch {
	case hit.Snapshot != nil:
		add(noColour, fmt.Sprint("about snapshot ", *hit.Snapshot))
	case hit.File != "":
		add(noColour, "about "+hit.File)
	case hit.Fate != nil && len(hit.Fate.Refs) > 0:
		add(cyan, describeFate(hit.Fate)...)
	case hit.Fate != nil:
		add(noColour, describeFate(hit.Fate)...)
	}
	_, err := w.out.Write([]byte(lines.String()))
	return err
}

// describeFate returns the pieces of a sentence.
func describeFate(fate *scan.Fate) (pieces []string) {
	if fate.AddedBy != nil {
		pieces = append(pieces, fmt.Sprintf("added by %d; ", *fate.AddedBy))
	}
	if fate.DeletedBy != nil {
		pieces = append(pieces, fmt.Sprintf("deleted by %d; ", *fate.DeletedBy))
	}
	pieces = append(pieces, "live in "+text.Count(len(fate.LiveIn), "snapshot"))
	for i, ref := range fate.Refs {
		if i == 0 {
			ref = "; refs: " + ref
		}
		if i < len(fate.Refs)-1 {
			ref += ", "
		}
		pieces = append(pieces, ref)
	}
	return pieces
}

// fillLines escapes pieces, and joins them into indented lines that fit, unless one piece alone does not.
func fillLines(pieces []string) (lines []string) {
	line, width := "", len(hitIndent)
	for _, piece := range pieces {
		piece = text.Escape(piece)
		more := uniseg.StringWidth(piece)
		if line != "" && width+more > hitWidth {
			lines = append(lines, strings.TrimRight(line, " "))
			line, width = "", len(hitIndent)
		}
		line, width = line+piece, width+more
	}
	return append(lines, line)
}
