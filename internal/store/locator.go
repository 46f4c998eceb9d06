package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
)

// ExternalDir is where a mount shows the files that lie outside the table's folder.
const ExternalDir = ".icefs/external"

// A Mapping says that what a table records under one prefix is now under another.
type Mapping struct{ Recorded, Actual string }

// Both sides can hold "=", as in zone=east, so prefer the one that a path or a URI follows.
var mappingSeparator = regexp.MustCompile(`=(/|\.\.?(/|$)|[a-zA-Z0-9]+:/)`)

// NewMapping returns the canonical form of a mapping that a user typed.
func NewMapping(recorded, actual string) Mapping {
	return Mapping{Recorded(recorded), Absolute(actual)}
}

// ParseMapping parses RECORDED=ACTUAL.
func ParseMapping(text string) (Mapping, error) {
	at := strings.IndexByte(text, '=')
	if match := mappingSeparator.FindStringIndex(text); match != nil {
		at = match[0]
	}
	if at < 1 || at == len(text)-1 {
		return Mapping{}, fmt.Errorf("--map %q must be RECORDED=ACTUAL, such as s3://bucket/warehouse=/copy/warehouse", text)
	}
	return NewMapping(text[:at], text[at+1:]), nil
}

// Absolute returns the canonical form of a location that a user typed.
func Absolute(location string) string {
	location = Canonical(location)
	if Scheme(location) == "file" {
		return ResolvePath(location)
	}
	return strings.TrimRight(location, "/")
}

// SamePlace reports whether a recorded location leads to where something actually is, however either is
// spelt. A relative one leads nowhere, since the working directories of its readers are not known.
func SamePlace(recorded, actual string) bool {
	recorded = Canonical(recorded)
	return recorded != "" && !IsRelative(recorded) && Squeeze(Absolute(recorded)) == Squeeze(Absolute(actual))
}

// CheckLocation refuses a --location that would depend on an engine's working directory.
func CheckLocation(location string) error {
	if location != "" && Scheme(location) == "file" && !strings.HasPrefix(Canonical(location), "/") {
		return fault.Usagef("--location %q must be a URI or an absolute path", location)
	}
	return nil
}

// Apply relocates a canonical location by the longest prefix that covers it.
func Apply(mappings []Mapping, location string) (root, name string, found bool) {
	longest := -1
	for _, mapping := range mappings {
		if rest, ok := Within(mapping.Recorded, location); ok && len(location)-len(rest) > longest {
			root, name, longest = mapping.Actual, rest, len(location)-len(rest)
		}
	}
	return root, name, longest >= 0
}

// A Locator finds the files that one table's metadata names. That metadata is
// not authenticated, so a location leads only where the user has allowed.
type Locator struct {
	Layout
	dialer *Dialer
	// folder lacks the slashes that end a folder in S3 whose keys hold "//". They are in extraSlashes.
	folder, extraSlashes string
	mappings             []Mapping
}

// A Layout says how a table's metadata spells locations.
type Layout struct {
	// Location is the table's own.
	Location string
	// Aliases are other prefixes that stand for the table's folder.
	Aliases []string
	// FromWorkingDir is set if relative locations start at the writer's working
	// directory, and not, as in format version 4, at the table's location.
	FromWorkingDir bool
	// Squeezed is set if the table's a//b is stored as a/b, as it always is on a disk.
	Squeezed bool
	// Apart is set if the folder holds only the table's metadata, and so does not stand for Location.
	Apart bool
}

// NewLocator returns the locator of a table that is now in folder.
func NewLocator(ctx context.Context, dialer *Dialer, layout Layout, folder string, mappings []Mapping) (*Locator, error) {
	l := &Locator{Layout: layout, dialer: dialer, folder: cmp.Or(strings.TrimRight(folder, "/"), "/")}
	l.extraSlashes = folder[len(l.folder):]
	l.Location = cmp.Or(Recorded(l.Location), folder)
	l.Squeezed = l.Squeezed || Scheme(folder) == "file"
	if !l.Apart {
		l.mappings = []Mapping{{l.Location, l.folder}}
	}
	l.mappings = append(l.mappings, mappings...)
	for _, alias := range l.Aliases {
		l.mappings = append(l.mappings, Mapping{alias, l.folder})
	}
	for _, mapping := range mappings {
		// Local roots are opened now, before a mount could cover them. One that
		// is absent, or is a single file, is dealt with when it is needed.
		if Scheme(mapping.Actual) == "file" {
			if _, err := dialer.Open(ctx, mapping.Actual); err != nil && !errors.As(err, new(*fs.PathError)) {
				return nil, err
			}
		}
	}
	return l, nil
}

// place returns where a location is now. mapped is false if nothing covers it.
func (l *Locator) place(location string) (root, name string, mapped bool) {
	root, name, mapped = Apply(l.mappings, location)
	if mapped && root == l.folder {
		return root, name, true
	}
	if mapped {
		location = Join(root, name)
	}
	if rest, inside := Within(l.folder, location); inside {
		return l.folder, rest, true
	}
	if mapped && name == "" {
		root, name = Split(root)
	}
	return root, name, mapped
}

// absolute spells a location as the mappings do.
func (l *Locator) absolute(location string) string {
	switch location = Canonical(location); {
	case location != "" && !IsRelative(location):
	case l.FromWorkingDir:
		location = Recorded(location)
	default:
		location = Join(l.Location, location)
	}
	if l.Squeezed {
		if rest, inside := Within(Squeeze(l.Location), Squeeze(location)); inside {
			return Join(l.Location, rest)
		}
	}
	return location
}

// Path returns where a mount shows a location, from the mount's root.
func (l *Locator) Path(location string) string {
	location = l.absolute(location)
	if root, name, mapped := l.place(location); mapped && root == l.folder {
		if rest, inside := strings.CutPrefix(name, l.extraSlashes); inside && isPlain(rest) {
			return rest
		}
		if Scheme(root) == "file" && !Climbs(name) && isPlain(path.Clean("./"+name)) {
			return path.Clean("./" + name) // on a disk, a//b is a/b
		}
	}
	scheme := Scheme(location)
	rest := strings.TrimLeft(strings.TrimPrefix(location, scheme+":"), "/")
	elements := strings.Split(scheme+"/"+rest, "/")
	for i, element := range elements {
		if !isPlain(element) { // an object key can hold what a file name cannot
			elements[i] = fmt.Sprintf("%%%X", element)
		}
	}
	return ExternalDir + "/" + strings.Join(elements, "/")
}

// Resolve returns the store that holds a location, and its name there.
// keyed says that the file has a key, so that reading the wrong one cannot leak it.
func (l *Locator) Resolve(ctx context.Context, location string, keyed bool) (Store, string, error) {
	location = l.absolute(location)
	root, name, mapped := l.place(location)
	if !mapped {
		if !keyed || IsRelative(location) || Scheme(location) != Scheme(l.folder) {
			dir, _ := Split(location)
			return nil, "", fault.New(fault.Unmapped, "it lies outside the table's folder: add --map %s, naming where that is now", text.Shell(l.firstUnshared(dir)+"=FOLDER"))
		}
		root, name = splitRoot(location)
	}
	if Climbs(name) {
		return nil, "", fault.New(fault.Unmapped, `its location climbs out of a folder with "..": add --map %s if that is meant`, text.Shell(location+"=FILE"))
	}
	s, err := l.dialer.Open(ctx, root)
	return s, name, err
}

// firstUnshared shortens dir to the first folder that it does not share with the
// table's location, so that one --map covers the files' whole tree.
func (l *Locator) firstUnshared(dir string) string {
	for top, _ := splitRoot(dir); ; {
		parent, _ := Split(dir)
		if _, shared := Within(parent, l.Location); shared || len(dir) <= len(top) {
			return dir
		}
		dir = parent
	}
}

// splitRoot splits a location after its bucket, or after the first slash of a path.
func splitRoot(location string) (root, name string) {
	scheme, rest, found := strings.Cut(location, "://")
	if !found || Scheme(location) == "file" {
		return "/", strings.TrimLeft(location, "/")
	}
	bucket, name, _ := strings.Cut(rest, "/")
	return scheme + "://" + bucket, name
}

// isPlain reports whether a name can be a path in a mount as it is.
func isPlain(name string) bool {
	for element := range strings.SplitSeq(name, "/") {
		if element == "" || element == "." || element == ".." {
			return false
		}
	}
	_, reserved := Within(".icefs", name)
	return !reserved && strings.IndexByte(name, 0) < 0
}

// Climbs reports whether a name has a ".." element.
func Climbs(name string) bool { return strings.Contains("/"+name+"/", "/../") }
