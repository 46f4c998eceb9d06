package main

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"icefs/internal/base/logging"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/base/vfs"
	"icefs/internal/connect"
	"icefs/internal/scan"
	"icefs/internal/table"
	"icefs/internal/tree"
)

// completionTime is how long a shell may wait for a table after Tab.
const completionTime = 5 * time.Second

// A completer returns the candidates for a word that has been begun. A tab may follow each, and then a description.
type completer func(ctx context.Context, files *tree.Tree, begun string) []string

// completeArguments chooses a completer by what the command's usage line calls the argument.
func (f *tableFlags) completeArguments(command *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
	_, afterTable, _ := strings.Cut(command.Use, " TABLE")
	names := strings.Fields(afterTable)
	if len(args) == 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	if len(names) == 0 || len(args) > len(names) && !strings.Contains(names[len(names)-1], "...") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	switch strings.Trim(names[min(len(args), len(names))-1], "[].") {
	case "PATH":
		return f.completing(paths)(command, args, begun)
	case "COND":
		return f.completing(columnsInCondition)(command, args, begun)
	case "SNAPSHOT", "FROM", "TO":
		return f.completing(snapshotsAndRefs)(command, args, begun)
	}
	return nil, cobra.ShellCompDirectiveDefault
}

// completing opens the table for a completer. It prints nothing, and never calls a KMS: that could prompt, and is audited.
func (f *tableFlags) completing(complete completer) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
		directive := cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
		if len(args) == 0 {
			return nil, directive
		}
		f.log = logging.New(slog.LevelError, func(logging.Entry) {})
		f.noKey = f.noKey || len(connect.NamedFiles(f.options.KeyFiles)) == 0
		f.options.KeyOptional = true
		f.options.Snapshot, f.options.AsOf = "", nil
		ctx, cancel := context.WithTimeout(command.Context(), completionTime)
		defer cancel()
		candidates, _ := task.Await(ctx, func() ([]string, error) {
			files, err := f.openTree(ctx, args[0])
			if err != nil {
				return nil, err
			}
			return complete(ctx, files.Tree, begun), nil
		})
		candidates = slices.DeleteFunc(candidates, func(candidate string) bool { return !strings.HasPrefix(candidate, begun) })
		if len(candidates) == 1 && strings.ContainsAny(candidates[0][len(candidates[0])-1:], "/=") {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
		return candidates, directive
	}
}

// offer adds a candidate, unless it has a character that could forge another one or move the cursor.
func offer(candidates []string, word, description string) []string {
	if word == "" || word != text.Escape(word) {
		return candidates
	}
	if description != "" {
		word += "\t" + text.Escape(description)
	}
	return append(candidates, word)
}

func snapshotsAndRefs(_ context.Context, files *tree.Tree, begun string) (candidates []string) {
	t := files.Table()
	describe := func(s table.Snapshot) string { return s.Time().Format(table.TimeLayout) + " " + s.Summary["operation"] }
	if at := strings.LastIndexByte(begun, '~'); at > 0 {
		if from, err := t.History().Resolve(begun[:at]); err == nil {
			for steps, s := range slices.Collect(t.History().Ancestors(from.ID))[1:] {
				candidates = offer(candidates, fmt.Sprint(begun[:at+1], steps+1), describe(s))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Meta().Refs)) {
		candidates = offer(candidates, name, t.Meta().Refs[name].Type)
	}
	for _, s := range t.History().Snapshots() {
		candidates = offer(candidates, fmt.Sprint(s.ID), describe(s))
	}
	return candidates
}

// columnsInList completes the name after the last comma.
func columnsInList(_ context.Context, files *tree.Tree, begun string) []string {
	return columns(files, begun[:strings.LastIndexByte(begun, ',')+1], "")
}

func columnsInCondition(_ context.Context, files *tree.Tree, _ string) []string {
	return columns(files, "", "=")
}

func columns(files *tree.Tree, before, after string) (candidates []string) {
	names, _ := scan.ColumnNames(files.Table())
	for _, name := range names {
		candidates = offer(candidates, before+name+after, "")
	}
	return candidates
}

// paths completes one element at a time, as a shell does.
func paths(ctx context.Context, files *tree.Tree, begun string) (candidates []string) {
	typedDir, _ := path.Split(begun)
	dir, err := files.Locate(ctx, typedDir)
	if err != nil {
		return nil
	}
	nodes, _ := files.List(ctx, dir)
	if dir == "" && strings.HasPrefix(begun, ".") {
		nodes = append(nodes, vfs.Node{Name: tree.SpecialDir, Type: vfs.Dir})
	}
	for _, node := range nodes {
		name := typedDir + node.Name
		// The only links to folders are those to snapshots.
		if node.Type == vfs.Dir || node.Type == vfs.Link && path.Base(path.Dir(node.Target)) == "snapshots" {
			name += "/"
		}
		candidates = offer(candidates, name, "")
	}
	slices.Sort(candidates)
	return candidates
}
