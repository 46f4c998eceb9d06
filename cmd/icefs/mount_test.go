package main

import (
	"testing"

	"icefs/internal/testlake"
)

func TestMountShowsWhatJavaRead(t *testing.T) {
	t.Parallel()
	for _, name := range testlake.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Load(t, name)
			m := mountTable(t, tb)
			m.assertFiles(tb, tb.Files...)
			m.unmount()
		})
	}
}
