//go:build !linux

package store

const noAtime = 0
