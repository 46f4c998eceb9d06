package discover

import (
	"context"
	"errors"
	"fmt"

	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

// LastSound returns the newest metadata file before a half-written one that is whole. Unlike
// SoundBefore it never guesses, because a commit on the wrong file would drop others.
func LastSound(ctx context.Context, s store.Store, damaged string) (string, error) {
	dir, _ := store.Split(damaged)
	own := describeName(damaged)
	files, err := listFiles(ctx, s, dir)
	if err != nil {
		return "", fmt.Errorf("the files before it cannot be listed: %w", err)
	}
	var whole []string
	version := 0
	for _, file := range files {
		if !file.countsWith(own) || file.version >= own.version || whole != nil && file.version < version {
			continue
		}
		half, err := tablemeta.IsHalfWritten(ctx, s, file.name)
		if err != nil {
			return "", fmt.Errorf("a file before it cannot be read: %w", err)
		}
		if !half {
			whole = append(whole, file.name)
			version = file.version
		}
	}
	switch len(whole) {
	case 0:
		return "", errors.New("no sound metadata file is known to come before it: restore it")
	case 1:
		return whole[0], nil
	}
	return "", fmt.Errorf("only a catalog knows which of %s came before it: use --catalog, or move away the one whose commit failed", quoteSome(whole))
}
