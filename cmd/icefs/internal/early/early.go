// Package early sets the collector's pace before most libraries start. Go starts a package as soon as its
// imports allow, and this one has few. At the default pace, the libraries' start alone takes two collections.
package early

import "icefs/internal/base/memory"

func init() { memory.Tighten() }
