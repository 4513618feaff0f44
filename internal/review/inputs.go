package review

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
)

// An Input is one attribute of one block, after variables and functions.
type Input struct {
	Address, Name, Value string
	// Absolute is set if Value has paths relative to the checkout. The files may as well have named those in full.
	Absolute string
	Secret   bool
}

// Inputs are what the files ask for, in a form that can be stored and compared.
type Inputs struct {
	// Blocks has the values by address and name. A long value is a digest, and a secret one a placeholder.
	Blocks map[string]map[string]string `json:"blocks"`
	// Absolute has Input.Absolute where that is set, by the address and the name with a space between.
	Absolute map[string]string `json:"absolute,omitempty"`
	// Secrets is one digest of all secret values, slow and salted as a password's is.
	Secrets []byte `json:"secrets,omitempty"`
	Salt    []byte `json:"salt,omitempty"`
}

const (
	secretValue  = "(sensitive)"
	longestValue = 100
)

// NewInputs stores inputs under a new salt.
func NewInputs(all iter.Seq[Input]) Inputs { return collect(all, []byte(rand.Text())) }

func collect(all iter.Seq[Input], salt []byte) Inputs {
	inputs := Inputs{Blocks: map[string]map[string]string{}, Absolute: map[string]string{}}
	var secrets []string
	for in := range all {
		value := secretValue
		if in.Secret {
			secrets = append(secrets, fmt.Sprintf("%q %q %x", in.Address, in.Name, sha256.Sum256([]byte(in.Value))))
		} else {
			value = shorten(in.Value)
			if in.Absolute != "" {
				inputs.Absolute[in.Address+" "+in.Name] = shorten(in.Absolute)
			}
		}
		if inputs.Blocks[in.Address] == nil {
			inputs.Blocks[in.Address] = map[string]string{}
		}
		inputs.Blocks[in.Address][in.Name] = value
	}
	if len(secrets) > 0 {
		slices.Sort(secrets)
		// The parameters are RFC 9106's for little memory.
		inputs.Salt, inputs.Secrets = salt, argon2.IDKey([]byte(strings.Join(secrets, "\n")), salt, 3, 64<<10, 4, 32)
	}
	return inputs
}

func shorten(value string) string {
	if len(value) > longestValue || !utf8.ValidString(value) || strings.Contains(value, "\n") {
		return fmt.Sprintf("(%d bytes, sha256 %.8x)", len(value), sha256.Sum256([]byte(value)))
	}
	return value
}

// Differences lists how the inputs have changed. related is false if they have no block in common.
func (then Inputs) Differences(all iter.Seq[Input]) (differences []string, related bool) {
	now := collect(all, then.Salt)
	var withSecrets []string
	for _, address := range keysOfBoth(then.Blocks, now.Blocks) {
		was, is := then.Blocks[address], now.Blocks[address]
		switch {
		case was == nil:
			differences = append(differences, address+" is new")
			continue
		case is == nil:
			differences = append(differences, address+" is no longer in the files")
			continue
		}
		related = true
		for _, name := range keysOfBoth(was, is) {
			before, after := show(was, name), show(is, name)
			fullBefore, fullAfter := cmp.Or(then.Absolute[address+" "+name], before), cmp.Or(now.Absolute[address+" "+name], after)
			if before != after && fullBefore != fullAfter {
				differences = append(differences, fmt.Sprintf("%s: %s was %s, and is %s", address, name, fullBefore, fullAfter))
			} else if after == secretValue {
				withSecrets = append(withSecrets, address)
			}
		}
	}
	if len(differences) == 0 && !bytes.Equal(then.Secrets, now.Secrets) {
		differences = []string{"a sensitive value has changed, in " + List(slices.Compact(withSecrets), " or ")}
	}
	return differences, related || len(then.Blocks) == 0
}

func show(values map[string]string, name string) string {
	if value, set := values[name]; set {
		return value
	}
	return "not set"
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// List joins the first items, and counts the rest.
func List(items []string, separator string) string {
	const most = 20
	if len(items) > most {
		items = append(items[:most:most], fmt.Sprintf("%d more", len(items)-most))
	}
	return strings.Join(items, separator)
}
