package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReportComparesMediansWithTargets(t *testing.T) {
	var r report
	speed := r.add(row{measure: "speed", unit: "MiB/s", peerName: "peer", atLeast: 4})
	speed.icefs, speed.peer = []float64{9000, 100, 600}, []float64{300, 100}
	r.add(row{measure: "time", unit: "s", peerName: "peer", atMost: 1, icefs: []float64{1.5}, peer: []float64{3}})

	require.Contains(t, r.markdown(), "| speed | 600 MiB/s | peer | 200 MiB/s | 3.00 | at least 4: **missed** |\n")
	require.Contains(t, r.markdown(), "| time | 1.5 s | peer | 3 s | 0.50 | at most 1: met |\n")
}
