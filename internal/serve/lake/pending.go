package lake

import (
	"context"
	"errors"

	"icefs/internal/tree"
	"icefs/internal/write/adopt"
)

func engineOf(*tree.Tree) adopt.Engine { return adopt.Engine{} }

func lakeMetadata(context.Context, *tree.Tree) (string, []byte, error) {
	return "", nil, errors.ErrUnsupported
}

func checkProperties(map[string]string) error { return errors.ErrUnsupported }
