package store

// CrashPoint is called before and after each change that shows in a folder on
// a disk. It does nothing, except in the tests that kill the process there.
var CrashPoint = func() {}
