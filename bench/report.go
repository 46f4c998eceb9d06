package main

import (
	"fmt"
	"slices"
	"strings"
)

// report is one benchmark's table.
type report struct {
	notes []string // what a reader needs to interpret it
	rows  []*row
}

// row compares the samples of icefs with those of a peer, or with a limit.
type row struct {
	measure, unit, peerName string
	icefs, peer             []float64
	atLeast, atMost         float64 // the target for icefs / peer; 0 for none
}

func (r *report) add(row row) *row {
	r.rows = append(r.rows, &row)
	return &row
}

func (r *report) markdown() string {
	var b strings.Builder
	b.WriteString("| Measure | icefs | Compared with | Its value | Ratio | Target |\n|---|--:|---|--:|--:|---|\n")
	for _, row := range r.rows {
		ours, theirs := median(row.icefs), median(row.peer)
		fmt.Fprintf(&b, "| %s | %s | %s | %s | %.2f | %s |\n",
			row.measure, row.format(ours), row.peerName, row.format(theirs), ours/theirs, row.verdict(ours/theirs))
	}
	for _, note := range r.notes {
		b.WriteString("\n" + note + "\n")
	}
	return b.String()
}

func (r *row) format(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f %s", value, r.unit)
	}
	return fmt.Sprintf("%.3g %s", value, r.unit)
}

func (r *row) verdict(ratio float64) string {
	outcome := map[bool]string{true: "met", false: "**missed**"}
	switch {
	case r.atLeast > 0:
		return fmt.Sprintf("at least %g: %s", r.atLeast, outcome[ratio >= r.atLeast])
	case r.atMost > 0:
		return fmt.Sprintf("at most %g: %s", r.atMost, outcome[ratio <= r.atMost])
	}
	return ""
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
