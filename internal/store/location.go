package store

import (
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// windowsDrive matches the start of C:\x, C:/x, file:///C:/x and their like.
var windowsDrive = regexp.MustCompile(`^(?i:file:)?[/\\]*([A-Za-z]):[/\\]`)

// Canonical gives the spellings of one location a single form: s3, s3a and
// s3n become s3, a file URI becomes a bare path, and C:\x becomes /C:/x. Nothing is URL-decoded.
func Canonical(location string) string {
	// The regexp is slow, and this runs for every file of a table.
	if start := location[:min(len(location), len("file:////C:"))]; strings.Contains(start, ":") && !strings.HasPrefix(start, "s3") {
		if match := windowsDrive.FindStringSubmatch(location); match != nil {
			return "/" + strings.ToUpper(match[1]) + ":/" + forwardSlashes(location[len(match[0]):])
		}
	}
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

// Recorded is Canonical for a location that another machine wrote. One that is
// relative to the writer's working directory begins with "./", or is ".".
func Recorded(location string) string {
	location = Canonical(location)
	if !IsRelative(location) {
		return location
	}
	location = path.Clean(forwardSlashes(strings.TrimPrefix(location, "file:")))
	if location == "." || location[0] == '/' { // the latter was \\server\share
		return location
	}
	return "./" + location
}

// IsRelative reports whether a canonical location is a relative path.
func IsRelative(location string) bool {
	return location != "" && location[0] != '/' && Scheme(location) == "file"
}

func forwardSlashes(location string) string { return strings.ReplaceAll(location, `\`, "/") }

// Squeeze turns each run of slashes into one, as a disk does. It keeps those after a scheme.
func Squeeze(location string) string {
	start := 0
	if scheme := Scheme(location); scheme != "file" {
		start = len(scheme + ":/")
	}
	for strings.Contains(location[start:], "//") {
		location = location[:start] + strings.ReplaceAll(location[start:], "//", "/")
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
