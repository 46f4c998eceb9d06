package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
)

// appendID adds a row through the REST catalog that a mount's catalog.json names. It creates the table if need be.
func appendID(ctx context.Context, settingsFile, name, id string) error {
	data, err := os.ReadFile(settingsFile)
	if err != nil {
		return err
	}
	var settings struct{ URI, Token string }
	if err := json.Unmarshal(data, &settings); err != nil {
		return err
	}
	lake, err := rest.NewCatalog(ctx, "lake", settings.URI, rest.WithOAuthToken(settings.Token))
	if err != nil {
		return err
	}
	identifier := strings.Split(name, ".")
	plain, err := lake.LoadTable(ctx, identifier)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		plain, err = lake.CreateTable(ctx, identifier, iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64}))
	}
	if err != nil {
		return err
	}
	columns := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}, nil)
	row, err := array.TableFromJSON(memory.DefaultAllocator, columns, []string{`[{"id":` + id + `}]`})
	if err != nil {
		return err
	}
	defer row.Release()
	plain, err = plain.AppendTable(ctx, row, 1, nil)
	if err != nil {
		return err
	}
	return printIDs(ctx, plain, plain.CurrentSnapshot().SnapshotID)
}
