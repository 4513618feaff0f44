package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/textfile"
)

// ErrDamaged is in the error of a backup whose bytes are not those that were uploaded.
var ErrDamaged = errors.New("is damaged")

// ErrNoIdentity is in the error of an encrypted backup that none of the identities opens.
var ErrNoIdentity = errors.New("no private key that opens it was given")

// Identities are age's private keys.
type Identities []age.Identity

var lineBreak = regexp.MustCompile(`\s*[\r\n]\s*`)

// ReadIdentities reads files as age-keygen writes them.
func ReadIdentities(files []string) (all Identities, err error) {
	for _, file := range files {
		text, err := textfile.Read(file)
		if err != nil {
			return nil, change.Refuse(hint.Identity+": %w", err)
		}
		// A key that is pasted from a password manager often has spaces around it.
		identities, err := age.ParseIdentities(strings.NewReader(lineBreak.ReplaceAllString(strings.TrimSpace(string(text)), "\n")))
		if err != nil && strings.HasPrefix(strings.TrimSpace(string(text)), "age1") {
			return nil, change.Refuse("%s is a public key, which cannot decrypt. The private key is in the file that `age-keygen -o` wrote", file)
		} else if err != nil {
			// The library's error may show a part of the key.
			return nil, change.Refuse("%s is not a file of age's private keys, whose lines start with AGE-SECRET-KEY- or with #. "+
				"If it has a passphrase, give "+hint.Identity+" <(age -d %[1]s)", file)
		}
		all = append(all, identities...)
	}
	return all, nil
}

func (ids Identities) publicKeys() (keys []string) {
	for _, id := range ids {
		switch id := id.(type) {
		case *age.X25519Identity:
			keys = append(keys, id.Recipient().String())
		case *age.HybridIdentity:
			keys = append(keys, id.Recipient().String())
		}
	}
	return keys
}

// opens reports whether the manifest names the public key of one of the identities.
func (ids Identities) opens(m Manifest) bool {
	return slices.ContainsFunc(ids.publicKeys(), func(key string) bool { return slices.Contains(m.Recipients, key) })
}

// Get writes a backup's snapshot, and returns its CAs, or nil. What it has written is sound only if it succeeds.
func (s Store) Get(ctx context.Context, b Backup, ids Identities, snapshot io.Writer) (cas []byte, err error) {
	switch {
	case errors.Is(b.Fault, ErrNewer) || b.Object == "":
		return nil, fmt.Errorf("backup %s in %s cannot be used: %w", b.ID, s.URL, b.Fault)
	case b.Encrypted() && len(ids) == 0:
		return nil, wrongIdentity(b, ids)
	case !b.Encrypted():
		ids = nil
	}
	// A failed write to the disk must not be reported as a damaged backup.
	to := &failureWriter{to: snapshot}
	err = s.getPart(ctx, b, b.Object, b.Data, ids, func(from io.Reader) error { return decompress(to, from) })
	if err := cmp.Or(to.failure, err); err != nil {
		return nil, err
	}
	if _, there := b.objects[casSuffix]; !there || ids == nil {
		return nil, nil
	}
	err = s.getPart(ctx, b, b.ID+casSuffix, b.CAs, ids, func(from io.Reader) (err error) {
		cas, err = io.ReadAll(io.LimitReader(from, 64<<20))
		return err
	})
	return cas, err
}

func wrongIdentity(b Backup, ids Identities) error {
	var keys string
	if len(b.Recipients) > 0 {
		keys = "\nThe backup is for: " + abridge(b.Recipients)
	}
	if len(ids) == 0 {
		return change.Refuse("backup %s is encrypted, and %w: name that key's file with "+hint.Identity+"%s", b.ID, ErrNoIdentity, keys)
	}
	return change.Refuse("wrong key for backup %s: %w%s\n"+hint.Identity+" has the key for: %s", b.ID, ErrNoIdentity, keys, abridge(ids.publicKeys()))
}

// abridge shortens only post-quantum keys, which have about 2,000 characters.
func abridge(keys []string) string {
	var short []string
	for _, key := range keys {
		short = append(short, fmt.Sprintf("%.62s", key))
	}
	return strings.Join(short, ", ")
}

func decompress(to io.Writer, from io.Reader) error {
	decoder, err := zstd.NewReader(from, zstd.WithDecoderMaxWindow(64<<20))
	if err != nil {
		return err
	}
	defer decoder.Close()
	_, err = decoder.WriteTo(to)
	return err
}

// getPart hands the decrypted object to use, which reads it to its end.
func (s Store) getPart(ctx context.Context, b Backup, name string, part Part, ids Identities, use func(io.Reader) error) error {
	body, err := s.Bucket.Get(ctx, name)
	if err != nil {
		return fmt.Errorf("download %s/%s: %w", s.URL, name, err)
	}
	defer body.Close()
	sum := sha256.New()
	count := change.Transfer(ctx, change.Progress{Text: "downloading " + name, Total: part.Size})
	source := &failureReader{from: change.Meter{From: io.TeeReader(body, sum), Count: count}}
	var content io.Reader = source
	if ids != nil {
		content, err = age.Decrypt(source, ids...)
	}
	if err == nil {
		err = use(content)
	}
	_, noMatch := errors.AsType[*age.NoIdentityMatchError](err)
	switch {
	case source.failure != nil:
		return fmt.Errorf("download %s/%s: %w", s.URL, name, source.failure)
	case noMatch && !ids.opens(b.Manifest):
		return wrongIdentity(b, ids)
	case err != nil:
		return fmt.Errorf("%s/%s %w: %w", s.URL, name, ErrDamaged, err)
	case part.SHA256 != "" && part.SHA256 != hex.EncodeToString(sum.Sum(nil)):
		return fmt.Errorf("%s/%s %w: it does not match the checksum in its manifest", s.URL, name, ErrDamaged)
	}
	return nil
}

// failureReader tells a broken connection from bytes that do not decode.
type failureReader struct {
	from    io.Reader
	failure error
}

func (r *failureReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.failure = err
	}
	return n, err
}

type failureWriter struct {
	to      io.Writer
	failure error
}

func (w *failureWriter) Write(p []byte) (n int, err error) {
	n, w.failure = w.to.Write(p)
	return n, w.failure
}
