package rig

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
	"encoding/pem"

	"golang.org/x/crypto/ssh"
)

// sshKey is an Ed25519 key in the form of OpenSSH's two files.
type sshKey struct{ private, public string }

func newSSHKey() (sshKey, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return sshKey{}, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return sshKey{}, err
	}
	public, err := ssh.NewPublicKey(key.Public())
	if err != nil {
		return sshKey{}, err
	}
	return sshKey{private: string(pem.EncodeToMemory(block)), public: string(ssh.MarshalAuthorizedKey(public))}, nil
}

// randomID is in the form of a machine ID.
func randomID() string {
	id := make([]byte, 16)
	rand.Read(id)
	return hex.EncodeToString(id)
}
