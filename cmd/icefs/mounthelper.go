package main

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/host/mounts"
)

// isMountHelper reports whether mount(8) ran this program, through a link, for a line in fstab.
func isMountHelper(program string) bool {
	name := filepath.Base(program)
	return name == "mount.icefs" || name == "mount.fuse.icefs"
}

// genericOptions mean something to mount(8) or systemd, and nothing to icefs.
// rw is among them: mount(8) adds it to every line that does not say ro.
var genericOptions = []string{
	"", "rw", "ro", "defaults", "auto", "noauto", "nofail", "_netdev", "user", "users", "nouser", "owner", "group",
	"dev", "nodev", "suid", "nosuid", "exec", "noexec", "atime", "noatime", "relatime", "nodiratime", "async",
	"diratime", "norelatime", "strictatime", "nostrictatime", "lazytime", "nolazytime", "silent", "loud",
	"default-permissions", "comment",
}

// helperArgs turns `mount.icefs TABLE MOUNTPOINT [-sfnv] [-o OPTIONS] [-t TYPE]`
// into the arguments of `icefs mount`. It returns none for a dry run, or after a remount.
func helperArgs(args []string) ([]string, error) {
	command, positional := []string{"mount"}, []string{"--"}
	var options []string
	dryRun := false
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-o" || arg == "-t":
			if i++; i == len(args) {
				return nil, fault.Usagef("%s needs a value", arg)
			} else if arg == "-o" {
				options = append(options, splitOptions(args[i])...)
			}
		case !strings.HasPrefix(arg, "-"):
			positional = append(positional, arg)
		case strings.Trim(arg, "-sfnv") == "":
			dryRun = dryRun || strings.Contains(arg, "f")
		default:
			return nil, fault.Usagef("usage: mount.icefs TABLE MOUNTPOINT [-o OPTION,...]; the options are the flags of `icefs mount`")
		}
	}
	if slices.Contains(options, "remount") && len(positional) == 3 && !dryRun {
		return nil, remount(mounts.Resolve(positional[2]), options)
	}
	for _, option := range options {
		name, value, hasValue := strings.Cut(option, "=")
		name = strings.ReplaceAll(name, "_", "-")
		switch {
		case slices.Contains(genericOptions, name), slices.Contains(genericOptions, option), strings.HasPrefix(strings.ToLower(name), "x-"):
		case name == "writable" && hasValue: // or writable=false would allow writing
			return nil, fault.Usagef("the option writable takes no value: leave it out for a read-only mount")
		case name == "writable" && slices.Contains(options, "ro"):
		case name == "writable":
			command = append(command, "--rw")
		case hasValue:
			command = append(command, "--"+name+"="+value)
		default:
			command = append(command, "--"+name)
		}
	}
	if dryRun {
		return nil, nil
	}
	return append(command, positional...), nil
}

// remount applies ro, rw and noexec. The other options need a new daemon, and a read-only one stays so.
func remount(mountpoint string, options []string) error {
	status, _ := readStatus(context.Background(), mountpoint) // one that does not answer becomes read-only
	writable := !slices.Contains(options, "ro") && status.Writable
	return mounts.Remount(mountpoint, writable, !slices.Contains(options, "noexec"))
}

var optionPattern = regexp.MustCompile(`(?:"[^"]*"|[^,])+`)

// splitOptions splits at the commas outside double quotes, as mount(8) does.
func splitOptions(list string) []string {
	options := optionPattern.FindAllString(list, -1)
	for i, option := range options {
		options[i] = strings.ReplaceAll(option, `"`, "")
	}
	return options
}
