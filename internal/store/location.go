package store

import (
	"path/filepath"
	"strings"
)

// Canonical gives the spellings of one location a single form: s3, s3a and
// s3n become s3, and a file URI becomes a bare path. Nothing is URL-decoded.
func Canonical(location string) string {
	scheme, rest, found := strings.Cut(location, ":/")
	if !found || scheme == "s3" {
		return location
	}
	switch strings.ToLower(scheme) {
	case "s3", "s3a", "s3n":
		return "s3:/" + rest
	case "file":
		return "/" + strings.TrimLeft(strings.TrimPrefix(rest, "/localhost/"), "/")
	}
	return location
}

// Scheme returns the scheme of a canonical location: "file" for a path.
func Scheme(location string) string {
	if scheme, _, found := strings.Cut(location, ":/"); found && scheme != "" && !strings.Contains(scheme, "/") {
		return scheme
	}
	return "file"
}

// Within returns what follows the folder prefix in location. It matches whole
// elements, so that t/data2 is not within t/data.
func Within(prefix, location string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(location, strings.TrimRight(prefix, "/"))
	if !ok || rest != "" && rest[0] != '/' {
		return "", false
	}
	return strings.TrimPrefix(rest, "/"), true
}

// Join appends a name to a location without cleaning either: both are object keys.
func Join(location, name string) string {
	if name == "" {
		return location
	}
	return strings.TrimRight(location, "/") + "/" + name
}

// Split cuts the last element off a location or a name.
func Split(location string) (dir, name string) {
	slash := strings.LastIndexByte(location, '/')
	switch slash {
	case -1:
		return "", location
	case 0:
		return "/", location[1:]
	}
	return location[:slash], location[slash+1:]
}

// ResolvePath makes a local path absolute and resolves the symlinks in as much of it as exists.
func ResolvePath(name string) string {
	if abs, err := filepath.Abs(name); err == nil {
		name = abs
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(ResolvePath(parent), filepath.Base(name))
	}
	return name
}
