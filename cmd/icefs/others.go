package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"icefs/internal/base/task"
	"icefs/internal/catalog"
	"icefs/internal/connect"
	"icefs/internal/table"
	"icefs/internal/tree/warehouse"
	"icefs/internal/write/sweep"
)

// otherTables returns those that the flags lead to, whose files a command that deletes must spare.
func (f *tableFlags) otherTables(ctx context.Context, name string) (*sweep.Others, error) {
	options, err := f.parse()
	if err != nil {
		return nil, err
	}
	options.Log, options.KeyID = slog.New(slog.DiscardHandler), ""
	options.History, options.KeyOptional, options.OpenMismatched = false, true, true
	others := new(sweep.Others)
	if options.CatalogKind == "" && f.recursive {
		others.Searches = append(others.Searches, tablesIn(f.behindMount(ctx, name), options))
	}
	if kind := catalog.KindIn(options.Properties); options.CatalogKind == "" && kind != "" {
		options.CatalogKind = kind
		others.Registered = func(ctx context.Context) (map[string]string, error) {
			return registeredIn(ctx, kind, options.Properties)
		}
	}
	if options.CatalogKind != "" {
		others.Searches = append(others.Searches, tablesIn("*", options))
	}
	return others, nil
}

func tablesIn(name string, options connect.Options) sweep.TableSearch {
	return func(ctx context.Context, visit func(string, *table.Table, error) error) error {
		tables, err := connect.FindTables(ctx, name, options)
		if err != nil {
			return err
		}
		defer func() { _ = tables.Close() }() // nothing is written
		return tables.Each(ctx, visit)
	}
}

// registeredIn returns the names of a catalog's tables by their metadata files.
func registeredIn(ctx context.Context, kind string, properties map[string]string) (map[string]string, error) {
	const workers = 8
	client, err := catalog.New(kind, properties)
	if err != nil {
		return nil, err
	}
	entries, err := warehouse.InCatalog(client, "*").All(ctx)
	if err != nil {
		return nil, err
	}
	locate := func(entry warehouse.Entry) (string, error) {
		if entry.Err != nil {
			return "", entry.Err
		}
		answer, err := entry.Catalog.Locate(ctx)
		return answer.Location(), err
	}
	names := map[string]string{}
	return names, task.Ordered(slices.Values(entries), workers, locate, func(entry warehouse.Entry, location string, err error) error {
		if err == nil {
			names[location] = fmt.Sprintf("%s --catalog %s", strings.Join(entry.Catalog.Identifier(), "."), kind)
		} else if !catalog.IsHidden(err) {
			return err
		}
		return nil
	})
}
