package store

import "syscall"

const noAtime = syscall.O_NOATIME
