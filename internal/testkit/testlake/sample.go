package testlake

import "os"

// Sample returns all under CI=true, and otherwise few, so that a plain `go test` runs a sample of a long sweep.
func Sample[T any](few, all T) T {
	if os.Getenv("CI") == "true" {
		return all
	}
	return few
}
