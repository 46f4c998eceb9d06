package keyrecord

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"icefs/keymeta"
)

var twinName = regexp.MustCompile(`engine-([0-9a-f]{32}-[0-9a-f]{24})-[0-9a-z]{8}\.(?:parquet|avro)$`)

// NewTwinName returns a last name for a version's twin. It leads to the record, and is never given out twice.
func (r *Record) NewTwinName(format string) string {
	return strings.ToLower("engine-" + pathHash(r.Path) + "-" + r.Tag + "-" + rand.Text()[:8] + "." + format)
}

// RecordOfTwin returns where a twin's record is stored until the twin is committed.
func RecordOfTwin(path string) (name string, isTwin bool) {
	if !strings.Contains(path, "engine-") {
		return "", false
	}
	match := twinName.FindStringSubmatch(path)
	if match == nil {
		return "", false
	}
	return engineKeysDir + "/" + match[1] + ".json", true
}

// A Twin is an engine's data file in the form that Java reads, at the place in the table where a commit will name it.
type Twin struct {
	// Location is what the table is to record.
	Location  string `json:"location"`
	TableUUID string `json:"table-uuid"`
	// Format is PARQUET or AVRO.
	Format       string  `json:"file-format"`
	Rows         int64   `json:"record-count"`
	SplitOffsets []int64 `json:"split-offsets,omitempty"`
	MadeMS       int64   `json:"made-ms"`
	// SourceSize is set if only an outline of the engine's file is stored, and is that file's size.
	SourceSize int64 `json:"source-size,omitempty"`
	// Key has the stored length.
	Key keymeta.Metadata `json:"-"`
}

// IsOutlined reports whether the stored file lacks the pages that its twin has.
func (r *Record) IsOutlined() bool { return r.Twin != nil && r.Twin.SourceSize > 0 }

// Made returns when the twin was made.
func (t *Twin) Made() time.Time { return time.UnixMilli(t.MadeMS) }

type storedTwin struct {
	Twin
	SealedKey string `json:"sealed-key-metadata"`
}

// aad binds a twin's key to all that is said of it, and to one version of one file.
func (t *Twin) aad(r *Record) string {
	fields, _ := json.Marshal(t) // none of them can fail
	return "icefs-twin\x00" + r.Path + "\x00" + r.Tag + "\x00" + string(fields)
}

func (r *Record) sealTwin(ctx context.Context, ring *keymeta.Ring) (*storedTwin, error) {
	if r.Twin == nil {
		return nil, nil
	}
	sealed, err := ring.SealBound(ctx, r.KEK, r.Twin.Key, r.Twin.aad(r))
	return &storedTwin{*r.Twin, sealed.EncryptedKeyMetadata}, err
}

func (r *Record) unsealTwin(ctx context.Context, ring *keymeta.Ring, sealed *storedTwin) (err error) {
	if sealed == nil {
		return nil
	}
	r.Twin = &sealed.Twin
	r.Twin.Key, err = ring.UnwrapBound(ctx, r.KEK, sealed.SealedKey, r.Twin.aad(r))
	return err
}
