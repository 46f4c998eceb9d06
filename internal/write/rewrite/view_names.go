package rewrite

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// A View is the plain copy that engines write through. Its folder has the table's files beside the engines' own.
//
// The name of a table's file spells out its recorded location, as in data/icefs~data~a.parquet. So a name
// alone says whose file it is and which, on any host and after any commit, and two spellings of a location stay two.
// A name has nothing that an engine could take for a pattern, a URL's escape or a partition.
type View struct {
	location, uuid string
	// inTable begins the recorded locations that are named without it.
	inTable string
	// resolves says that readers take a relative location to be in the table.
	resolves bool
}

// NewView returns the view of a table in a folder, which is a local path or a URI.
func NewView(folder string, meta *tablemeta.Metadata) View {
	if strings.HasPrefix(folder, "/") {
		folder = "file://" + folder
	}
	return View{location: folder, uuid: cmp.Or(meta.UUID, copyUUID(meta, folder)), inTable: strings.TrimRight(meta.Location, "/") + "/", resolves: meta.FormatVersion >= 4}
}

// Location returns the location of the view's folder.
func (v View) Location() string { return v.location }

// UUID returns the table's own, unless it has none.
func (v View) UUID() string { return v.uuid }

// The folders of a view.
const (
	DataDir     = "data"
	MetadataDir = "metadata"
)

const (
	marker = "icefs"
	// whole follows the marker in the name of a location that does not begin with the table's.
	whole = "-at"
	// A name over maxName, which leaves room for Hadoop's .NAME.crc, begins with folders that hold partLength bytes of it each.
	maxName    = 240
	partLength = 200
	partPrefix = marker + "-part~"
	// asAvro ends the name of a Parquet manifest. No location gives it, since a dot after a slash is escaped.
	asAvro = "~" + avroSuffix
)

// An Original is the file of the table that a name in a view stands for.
type Original struct {
	// Location is as the table records it.
	Location string
	// Vector is zero unless the name is that of one deletion vector in the file.
	Vector Vector
	RowIDs RowIDs
}

// A Vector places a deletion vector in its Puffin file, and counts its rows.
type Vector struct{ Offset, Length, Rows int64 }

// RowIDs are those that a list assigns to a manifest's files. Lists may differ in that.
type RowIDs struct {
	First    int64
	Assigned bool
}

// Name returns the name of a file of a kind, or "" if the view has none for it.
func (v View) Name(original Original, kind metaindex.Kind) string {
	switch isVector := original.Vector != (Vector{}); {
	case isVector != (kind == metaindex.DeletionVector), original.RowIDs.Assigned && kind != metaindex.Manifest, kind == metaindex.Statistics:
		return ""
	case kind == metaindex.Manifest && strings.HasSuffix(original.Location, ".parquet"):
		return MetadataDir + "/" + fold(v.stem(original)+asAvro)
	case kind == metaindex.Manifest || kind == metaindex.ManifestList:
		return MetadataDir + "/" + fold(v.stem(original))
	}
	return DataDir + "/" + fold(v.stem(original))
}

func (v View) locate(original Original, kind metaindex.Kind) string {
	return v.location + "/" + v.Name(original, kind)
}

func (v View) stem(original Original) string {
	stem := []byte(marker)
	location, inside := strings.CutPrefix(original.Location, v.inTable)
	if !inside && (!v.resolves || !isRelative(location)) {
		stem = append(stem, whole...)
	}
	if vector := original.Vector; vector != (Vector{}) {
		stem = fmt.Appendf(stem, "-%d-%d-%d", vector.Offset, vector.Length, vector.Rows)
	}
	if original.RowIDs.Assigned {
		stem = strconv.AppendInt(append(stem, "-r"...), original.RowIDs.First, 10)
	}
	stem = append(stem, '~')
	for _, c := range []byte(location) {
		isAlphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		switch {
		case c == '/':
			stem = append(stem, '~')
		case isAlphanumeric, c == '-', c == '_', c == '.' && stem[len(stem)-1] != '~':
			stem = append(stem, c)
		default:
			stem = fmt.Appendf(stem, "@%02X", c)
		}
	}
	return string(stem)
}

func fold(stem string) (name string) {
	if len(stem) <= maxName {
		return stem
	}
	for ; len(stem) > maxName; stem = stem[partLength:] {
		name += partPrefix + stem[:partLength] + "/"
	}
	return name + marker + "~" + stem
}

var (
	stemPattern = regexp.MustCompile(`^` + marker + `(` + whole + `)?(?:-(\d+)-(\d+)-(\d+))?(?:-r(\d+))?~`)
	unescaper   = strings.NewReplacer("~", "/", "@", "%")
)

// IsFolder reports whether a name is that of a folder which every view has.
func IsFolder(name string) bool {
	elements := strings.Split(name, "/")
	isOther := func(element string) bool { return !strings.HasPrefix(element, partPrefix) }
	return name == "" || (elements[0] == DataDir || elements[0] == MetadataDir) && !slices.ContainsFunc(elements[1:], isOther)
}

// IsReserved reports whether a name is kept for a file of the table. No engine can have one of its own there.
func IsReserved(name string) bool {
	dir, base := store.Split(name)
	return dir != "" && IsFolder(dir) && stemPattern.MatchString(base)
}

// Original returns what a name stands for, if it is one that the view could give. The table need not have that file.
func (v View) Original(name string) (original Original, found bool) {
	if !IsReserved(name) {
		return original, false
	}
	_, folded, _ := strings.Cut(name, "/")
	stem := strings.ReplaceAll(strings.Replace(strings.TrimPrefix(folded, partPrefix), "/"+marker+"~", "", 1), "/"+partPrefix, "")
	match := stemPattern.FindStringSubmatch(stem)
	if match == nil || fold(stem) != folded {
		return original, false
	}
	stem = strings.TrimSuffix(stem, asAvro)
	for i, number := range []*int64{&original.Vector.Offset, &original.Vector.Length, &original.Vector.Rows, &original.RowIDs.First} {
		*number, _ = strconv.ParseInt(match[2+i], 10, 64) // a wrong one fails the last comparison
	}
	original.RowIDs.Assigned = match[5] != ""
	original.Location, _ = url.PathUnescape(unescaper.Replace(strings.TrimPrefix(stem, match[0])))
	if match[1] == "" {
		original.Location = v.inTable + original.Location
	}
	return original, v.stem(original) == stem
}

// NameAt returns the name of a location that an engine has sent, which is never a URL's escaped form.
func (v View) NameAt(location string) (string, error) {
	name, inside := store.Within(store.Squeeze(store.Canonical(v.location)), store.Squeeze(store.Canonical(location)))
	if !inside || name == "." || !fs.ValidPath(name) || strings.ContainsRune(name, 0) {
		return "", fmt.Errorf("%.500q is not a file beneath the table's location, %s: files from elsewhere cannot be added, so insert their rows", location, v.location)
	}
	return name, nil
}
