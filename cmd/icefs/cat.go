package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/store/stores"
	"icefs/internal/table/envelope"
	"icefs/internal/tree"
	"icefs/keymeta"
)

func newCatCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "cat TABLE PATH...",
		Short: "Print files decrypted, without FUSE",
		Long: `Cat prints what a mount would show at each PATH. A PATH may also be a location as
the table records it. It refuses to print binary to a terminal.

With --key-metadata-file it decrypts one AGS1 or Parquet file that is in no table.

` + tableHelp,
		Example: `  icefs cat warehouse/orders data/00000-0.parquet --key-file keys.json > rows.parquet
  icefs cat --key-metadata-file key.b64 00000-0.parquet > rows.parquet`,
	}
	f := addTableFlags(command, reads)
	f.addShowKeysFlag(command)
	keyMetadataFile := command.Flags().String("key-metadata-file", "", "`FILE` with a lone file's key metadata, raw or base64")
	command.Args = func(command *cobra.Command, args []string) error {
		if *keyMetadataFile != "" {
			return needs("FILE")(command, args)
		}
		return needs("TABLE", "PATH...")(command, args)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if *keyMetadataFile != "" {
			return catAlone(command.Context(), f, *keyMetadataFile, args[0])
		}
		files, err := f.openTree(command.Context(), args[0])
		if err != nil {
			return err
		}
		var failure error
		for _, name := range args[1:] {
			if err := catPath(command.Context(), files.Tree, name); errors.Is(err, context.Canceled) {
				return err
			} else if err != nil {
				tell("%s: %v", name, err)
				failure = exitStatus(exitFailed)
			}
		}
		return failure
	}
	return command
}

func catPath(ctx context.Context, files *tree.Tree, name string) error {
	path, err := files.Resolve(ctx, pathInTable(ctx, files.Table().Meta().UUID, name))
	if err != nil {
		return err
	}
	handle, err := files.Open(ctx, path)
	if err != nil {
		return err
	}
	defer handle.Close()
	return vfs.Copy(ctx, guardedStdout(), handle)
}

func catAlone(ctx context.Context, f *tableFlags, keyMetadataFile, name string) error {
	key, err := readKeyMetadata(keyMetadataFile)
	if err != nil {
		return fault.KeySourceError{Err: fmt.Errorf("--key-metadata-file %s: %w", keyMetadataFile, err)}
	}
	options, err := f.parse()
	if err != nil {
		return err
	}
	object, err := stores.NewDialer(options.Properties).OpenFile(ctx, store.Absolute(name))
	if err != nil {
		return err
	}
	file, err := envelope.Open(object, envelope.Spec{Key: &key, AllowCTR: true})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer func() { _ = file.Close() }()
	if view := file.ParquetView(); view != nil && !view.Authenticated() {
		tell("warning: %s is marked AES_GCM_CTR_V1, so no tag covers its pages: they may be wrong", name)
	} else if file.Kind == envelope.AGS1 && key.FileLength == 0 {
		tell("warning: the key metadata has no file length, so %s could have been cut short unnoticed", name)
	}
	if _, err := io.Copy(guardedStdout(), file.Stream()); err != nil {
		return errors.Join(ctx.Err(), fmt.Errorf("%s: %w", name, err))
	}
	return nil
}

func readKeyMetadata(name string) (keymeta.Metadata, error) {
	data, err := text.ReadTyped(name)
	if err != nil {
		return keymeta.Metadata{}, err
	}
	if !bytes.HasPrefix(data, []byte{1}) { // the version byte, which text cannot begin with
		encoded := strings.Trim(strings.Join(strings.Fields(string(data)), ""), `"=`)
		if data, err = base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(encoded)); err != nil {
			return keymeta.Metadata{}, errors.New("it holds neither key metadata nor base64: save a manifest entry's key_metadata in it")
		}
	}
	return keymeta.Parse(data)
}
