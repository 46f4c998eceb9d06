package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"syscall"
	"time"
)

// A timing describes one run of a program.
type timing struct {
	seconds, peakMiB float64
	lines, bytes     int
}

func (t *timing) Write(p []byte) (int, error) {
	t.lines, t.bytes = t.lines+bytes.Count(p, []byte{'\n'}), t.bytes+len(p)
	return len(p), nil
}

// timed runs a program in dir, and counts what it prints.
func timed(ctx context.Context, dir, program string, args ...string) (t timing, err error) {
	var said bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stdout, command.Stderr = dir, &t, &said
	start := time.Now()
	if err := command.Start(); err != nil {
		return t, err
	}
	stop := watchMemory(command.Process.Pid)
	err = command.Wait()
	if t.seconds, t.peakMiB = time.Since(start).Seconds(), stop()/mib; err != nil {
		return t, fmt.Errorf("%s: %w\n%s", command, err, said.Bytes())
	}
	return t, nil
}

// watchMemory samples a process's peak. What wait reports would include this process's size at the fork.
func watchMemory(pid int) (stop func() float64) {
	done, result := make(chan struct{}), make(chan float64)
	go func() {
		peak := 0.0
		for {
			select {
			case <-done:
				result <- peak
				return
			case <-time.After(10 * time.Millisecond):
				now, _ := peakRSS(pid) // it fails once the process has ended
				peak = max(peak, now)
			}
		}
	}()
	return func() float64 {
		close(done)
		return <-result
	}
}

// noise returns the same incompressible bytes in every run.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = io.ReadFull(rand.NewChaCha8([32]byte{}), data) // it cannot fail
	return data
}

// touchMemory uses and frees as much memory as a read is about to take. A virtual machine gives
// idle pages back to its host, and getting them again can cost more than the read itself.
func touchMemory(size int64) error {
	memory, err := syscall.Mmap(-1, 0, int(size), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		return err
	}
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
	return syscall.Munmap(memory)
}

// settle writes back what setting up has left dirty, so that it does not overlap the timing.
func settle() { syscall.Sync() }
