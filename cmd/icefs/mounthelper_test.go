package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHelperArgs(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{
		"":                               "",
		"-o rw":                          "",
		"-o rw=true,,defaults":           "",
		"-o rw,writable":                 "--rw",
		"-o writable,rest_addr=[::1]:0":  "--rw --rest-addr=[::1]:0",
		"-o writable -o ro":              "",
		"-sn -v -t fuse.icefs -o nosuid": "",
		"-o _netdev,nofail,user=me,x-systemd.automount,X-mount.mkdir,comment=a,default_permissions,lazytime": "",
		"-o allow_other,key_file=/a_b,refresh=1m":                                                            "--allow-other --key-file=/a_b --refresh=1m",
		`-o conf="a=b,c",map=s3://x/=/y/,conf=d=e`:                                                           "--conf=a=b,c --map=s3://x/=/y/ --conf=d=e",
	} {
		got, err := helperArgs(strings.Fields("table mnt " + given))
		assert.NoError(t, err, given)
		assert.Equal(t, strings.Fields("mount "+want+" -- table mnt"), got, given)
	}
	for given, want := range map[string]string{"-o": "needs a value", "-x": "usage: mount.icefs", "-o writable=false": "takes no value"} {
		assert.ErrorContains(t, errorOf(helperArgs(strings.Fields("table mnt "+given))), want)
	}
	dryRun, err := helperArgs([]string{"table", "mnt", "-fv"})
	assert.NoError(t, err)
	assert.Nil(t, dryRun)
}
