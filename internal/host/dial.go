package host

import "errors"

// ErrDialForbidden is wrapped by the error of a Dial that the machine would not even try. Nothing follows from it
// about the address.
var ErrDialForbidden = errors.New("sshd forbids forwarding: set `AllowTcpForwarding local` in sshd_config, and check PermitOpen and the key's options in authorized_keys")
