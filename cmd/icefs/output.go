package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"icefs/internal/base/text"
)

// quiet is -q. It is set once, before the command runs.
var quiet bool

// suggest follows a problem with the next command to run, on the same
// table and with the same connection. It is a hint, so it goes to stderr.
func suggest(current *cobra.Command, tableName, subcommand string, args ...string) {
	hint("Next:", commandLike(current, tableName, subcommand, args))
}

// suggestRepair follows suggest. It is safe to take, since repair only prints its plan.
func suggestRepair(current *cobra.Command, tableName string) {
	hint("To see what can be mended:", commandLike(current, tableName, "repair", nil))
}

func hint(label, command string) {
	if !quiet {
		fmt.Fprintln(os.Stderr, label, command)
	}
}

func commandLike(current *cobra.Command, tableName, subcommand string, args []string) string {
	words := append([]string{"icefs", subcommand, asArgument(tableName)}, args...)
	current.Flags().Visit(func(flag *pflag.Flag) {
		if _, carried := flag.Annotations[carriedFlag]; !carried {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if name, _, _ := strings.Cut(value, "="); flag.Name == "conf" && !harmlessProperty.MatchString(value) {
				value = name + "=..."
			}
			if flag.Value.Type() != "bool" {
				words = append(words, "--"+flag.Name, value)
			} else if value == "true" {
				words = append(words, "--"+flag.Name)
			}
		}
	})
	return text.Shell(words...)
}

// asArgument keeps a path that begins with a dash from being taken for a flag.
func asArgument(path string) string {
	if strings.HasPrefix(path, "-") {
		return "./" + path
	}
	return path
}

// harmlessProperty matches the --conf pairs that a suggestion may repeat. Any other value could be a secret.
var harmlessProperty = regexp.MustCompile(`^[\w.-]*\b(kms-type|endpoint|region|path-style-access|uri|url|address|warehouse|command|catalog-name)=[^@?]*$`)

// carriedFlag marks the flags that a suggested command needs too.
const carriedFlag = "icefs_carried"

// summarize prints a closing line for people on stderr, so that stdout holds only results.
func summarize(format string, args ...any) {
	if !quiet {
		caution(format, args...)
	}
}

// caution is summarize for a line that -q must not hide, since it tells of a doubt or a loss.
func caution(format string, args ...any) {
	fmt.Fprintln(os.Stderr, text.Escape(fmt.Sprintf(format, args...)))
}

func orDash[T any](value *T) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprint(*value)
}
