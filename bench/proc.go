package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
)

// hardware describes the machine in one line.
func hardware() string {
	cpu := procField("/proc/cpuinfo", "model name")
	if cpu == "" {
		cpu = runtime.GOARCH
	}
	memory, _ := procBytes("/proc/meminfo", "MemTotal")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return fmt.Sprintf("%s, %d cores, %.0f GiB, Linux %s, %s",
		cpu, runtime.NumCPU(), memory/(1<<30), strings.TrimSpace(string(kernel)), runtime.Version())
}

// peakRSS returns the most memory that a running process has held, in bytes.
func peakRSS(pid int) (float64, error) {
	return procBytes(fmt.Sprintf("/proc/%d/status", pid), "VmHWM")
}

func procBytes(path, name string) (float64, error) {
	var kibibytes float64
	if _, err := fmt.Sscanf(procField(path, name), "%f kB", &kibibytes); err != nil {
		return 0, fmt.Errorf("no %s in %s: %w", name, path, err)
	}
	return kibibytes * 1024, nil
}

// procField returns the value of the first "name: value" line, or "".
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
