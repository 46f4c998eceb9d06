package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
)

// searchFlags are the flags that, with the arguments after TABLE, say which data a command is about.
type searchFlags struct {
	anywhere, valuesFrom []string
	ignoreCase           bool
	// firstLines has the first value of each file, if they are for any column.
	firstLines []string
}

func addSearchFlags(command *cobra.Command) *searchFlags {
	s, flags := &searchFlags{}, command.Flags()
	flags.StringArrayVar(&s.anywhere, "any", nil, "in place of COND: text that contains this `VALUE`, or a number that equals it, in any column (repeatable)")
	flags.StringArrayVar(&s.valuesFrom, "values-from", nil, "a `FILE` with one value a line, or - for stdin; COND is then a column's name, or absent for any column (repeatable)")
	flags.BoolVarP(&s.ignoreCase, "ignore-case", "i", false, "text matches in any case")
	_ = command.RegisterFlagCompletionFunc("any", cobra.NoFileCompletions)
	command.MarkFlagsMutuallyExclusive("any", "values-from")
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) <= 1 && len(s.anywhere)+len(s.valuesFrom) > 0 {
			return needs("TABLE")(command, args)
		}
		return needs("TABLE", "COND...")(command, args)
	}
	return s
}

// request takes the arguments after TABLE. Call it once, since it may read stdin.
func (s *searchFlags) request(conditions []string, recursive bool) (filter.Request, error) {
	r := filter.Request{IgnoreCase: s.ignoreCase, AllowLacking: recursive}
	switch {
	case len(s.anywhere) > 0 && len(conditions) > 0:
		return r, fault.Usagef("--any stands in place of COND, so %q is one too many: put a value with spaces in quotes, and give --any once for each value", conditions[0])
	case len(s.valuesFrom) > 0 && len(conditions) > 1:
		return r, fault.Usagef("with --values-from, COND is one column's name, so %q is one too many", conditions[1])
	case len(s.valuesFrom) == 0:
		r.Where = conditions
	case len(conditions) == 1:
		r.Column = strings.TrimSpace(conditions[0])
	}
	for _, typed := range s.anywhere {
		value := strings.TrimFunc(typed, isBlank)
		if value == "" {
			return r, fault.Usagef("the value of --any is empty")
		}
		r.Values = append(r.Values, value)
	}
	for _, name := range s.valuesFrom {
		values, err := readValues(name, r.Column)
		if err != nil {
			return r, err
		}
		r.Values = append(r.Values, values...)
		if r.Column == "" {
			s.firstLines = append(s.firstLines, values[0])
		}
	}
	return r, nil
}

// checkHeading refuses a file of values for any column that begins with the name of one of a table's.
func (s *searchFlags) checkHeading(t *table.Table) error {
	for _, first := range s.firstLines {
		for _, schema := range t.Model().Schemas() {
			if slices.ContainsFunc(schema.Row.Children, func(c *column.Type) bool { return isHeading(first, c.Name) }) {
				return fault.Usagef("--values-from: the first value, %q, %s", first, likeHeading)
			}
		}
	}
	return nil
}
