package flags

import (
	"strconv"
	"strings"
)

// ParseCommand reads the arguments of an etcd, without the program's name, and
// its NAME=VALUE environment. It returns the arguments that it does not know as
// it found them, and keeps bad values, so that nothing a foreign unit says is
// lost. With a configuration file, etcd ignores the settings.
func ParseCommand(args, env []string) (s Settings, configFile string, unknown []string) {
	s, configFile, unknown = parseArgs(args)
	var fromEnv Settings
	for _, entry := range env {
		variable, text, _ := strings.Cut(entry, "=")
		name, _ := EnvConflict(variable)
		if def, ok := lookup(name); ok && text != "" {
			fromEnv = fromEnv.With(name, def.fromFlag(text))
		} else if name == "config_file" && configFile == "" {
			configFile = text
		}
	}
	return fromEnv.Merge(s), configFile, unknown
}

func parseArgs(args []string) (s Settings, configFile string, unknown []string) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		flag, text, hasValue := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(arg, "-"), "-"), "=")
		def, known := lookup(strings.ReplaceAll(flag, "-", "_"))
		known = known && def.flag() == flag && def.kind != kindRefused
		switch {
		case !strings.HasPrefix(arg, "-"), !known && flag != "config-file":
			unknown = append(unknown, arg)
			continue
		case hasValue:
		case def.kind == kindBool:
			text = "true"
		case i+1 < len(args):
			i++
			text = args[i]
		default:
			unknown = append(unknown, arg)
			continue
		}
		switch {
		case !known:
			configFile = text
		case def.kind == kindGates:
			// This one flag adds up when it is repeated.
			s = s.With(def.name, strings.Join(append(s.List(def.name), split(text)...), ","))
		default:
			s = s.With(def.name, def.fromFlag(text))
		}
	}
	return s, configFile, unknown
}

// fromFlag respells a number as Go's flag package reads it, to which 010 is 8.
func (d setting) fromFlag(text string) string {
	if n, err := strconv.ParseInt(text, 0, 64); err == nil && d.kind == kindNumber {
		return strconv.FormatInt(n, 10)
	}
	return text
}
