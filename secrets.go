package etcdform

import (
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/secret"
)

// A secretFilter converts everything that leaves the package, and spells its hints.
// Addresses are not filtered, since the language keeps secrets out of them.
type secretFilter struct{ secret.Filter }

func newSecretFilter(secrets []string, commandLine bool) secretFilter {
	return secretFilter{secret.NewFilter(secrets).After(hint.Speller(commandLine))}
}

func (f secretFilter) texts(all []string) (filtered []string) {
	for _, text := range all {
		filtered = append(filtered, f.Text(text))
	}
	return filtered
}
