package main

import (
	"debug/buildinfo"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"
	"unicode"
)

var thisPlatform = platform{runtime.GOOS, runtime.GOARCH}

// A release is read from its binaries, so that no file can name another version than the one they print.
type release struct {
	binaries []binary
	// native is the path of the binary that runs on this machine.
	native  string
	version string
	// time dates every file.
	time time.Time
}

type binary struct {
	platform
	path string
}

func inspect(paths []string) (release, error) {
	var r release
	var stamp, committed string
	for i, path := range paths {
		path, err := filepath.Abs(path)
		if err != nil {
			return r, err
		}
		info, err := buildinfo.ReadFile(path)
		if err != nil {
			return r, err
		}
		if info.Main.Path != modulePath {
			return r, fmt.Errorf("%s is not etcdform", path)
		}
		if i > 0 && info.Main.Version != stamp {
			return r, fmt.Errorf("the checkout went from %s to %s during the build: run it again", stamp, info.Main.Version)
		}
		settings := map[string]string{}
		for _, s := range info.Settings {
			settings[s.Key] = s.Value
		}
		stamp, committed = info.Main.Version, settings["vcs.time"]
		b := binary{platform{settings["GOOS"], settings["GOARCH"]}, path}
		if b.platform == thisPlatform {
			r.native = path
		}
		r.binaries = append(r.binaries, b)
	}
	if r.native == "" {
		return r, fmt.Errorf("etcdform itself supplies the man pages and completions, and no binary is for this machine (%s/%s)",
			thisPlatform.os, thisPlatform.arch)
	}

	out, err := r.etcdform("version", "--json")
	if err != nil {
		return r, err
	}
	var printed struct{ Version string }
	err = json.Unmarshal(out, &printed)
	r.version = printed.Version
	var timeErr error
	r.time, timeErr = sourceTime(committed)
	return r, errors.Join(err, timeErr)
}

func (r release) etcdform(args ...string) ([]byte, error) {
	cmd := exec.Command(r.native, args...)
	cmd.Args[0] = "etcdform"
	return output(cmd)
}

func sourceTime(committed string) (time.Time, error) {
	if text := os.Getenv("SOURCE_DATE_EPOCH"); text != "" {
		seconds, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH must be seconds since 1970, not %q", text)
		}
		return time.Unix(int64(seconds), 0).UTC(), nil
	}
	if committed != "" {
		return time.Parse(time.RFC3339, committed)
	}
	// git archive gives every file the commit's time.
	info, err := os.Stat("go.mod")
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime().UTC().Truncate(time.Second), nil
}

var semanticVersion = regexp.MustCompile(`^v(\d+\.\d+\.\d+)(?:-([0-9A-Za-z][0-9A-Za-z.-]*))?(\+[0-9A-Za-z.]+)?$`)

// packageVersion writes a version for dpkg and rpm. Both reserve "-", and both sort what follows "~" before the
// release that it leads up to.
func packageVersion(version string) (string, error) {
	if version == "devel" {
		return "0.0.0~devel", nil
	}
	parts := semanticVersion.FindStringSubmatch(version)
	if parts == nil {
		return "", fmt.Errorf("%q cannot be the version of a package", version)
	}
	number, prerelease, build := parts[1], parts[2], parts[3]
	if prerelease != "" {
		// Go's name for an untagged commit starts with a digit, which rpm would sort after "rc".
		if unicode.IsDigit(rune(prerelease[0])) {
			number += "~"
		}
		number += "~" + strings.ReplaceAll(prerelease, "-", ".")
	}
	return number + build, nil
}
