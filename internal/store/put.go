package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/etcdform/etcdform/internal/change"
)

// Put uploads a proven snapshot, which Compress has written to a file. It fills in the manifest's Format, Data and CAs.
// cas is stored only if the manifest has recipients, and may be nil.
// The manifest goes last, so a run that is killed leaves nothing that counts as a backup.
func (s Store) Put(ctx context.Context, m Manifest, compressed string, cas []byte) (_ Manifest, err error) {
	snapshot, err := os.Open(compressed)
	if err != nil {
		return m, err
	}
	defer snapshot.Close()
	info, err := snapshot.Stat()
	if err != nil {
		return m, err
	}
	s.Bucket.Sweep(ctx, objectName.MatchString)
	recipients, err := parseRecipients(m.Recipients)
	if err != nil {
		return m, err
	}
	suffix := plainSuffix
	if recipients != nil {
		suffix = encryptedSuffix
	}
	count := change.Transfer(ctx, change.Progress{Text: "uploading", Total: info.Size()})
	if m.Data, err = s.putPart(ctx, m.ID+suffix, recipients, change.Meter{From: snapshot, Count: count}); err != nil {
		return m, err
	}
	if recipients != nil && cas != nil {
		m.CAs, err = s.putPart(ctx, m.ID+casSuffix, recipients, bytes.NewReader(cas))
	}
	m.Format = manifestFormat
	if err == nil {
		err = s.putManifest(ctx, m)
	}
	if err != nil {
		// What cannot be removed is listed as unproven.
		_ = s.remove(context.WithoutCancel(ctx), m.ID+suffix, m.ID+casSuffix, m.ID+manifestSuffix)
	}
	return m, err
}

// parseRecipients returns nil for no keys.
func parseRecipients(publicKeys []string) ([]age.Recipient, error) {
	if len(publicKeys) == 0 {
		return nil, nil
	}
	return age.ParseRecipients(strings.NewReader(strings.Join(publicKeys, "\n")))
}

// Compress prepares a snapshot for Put.
func Compress(to io.Writer, from io.Reader) error {
	encoder, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return err
	}
	_, err = encoder.ReadFrom(from)
	return errors.Join(err, encoder.Close())
}

// putPart encrypts as it uploads.
func (s Store) putPart(ctx context.Context, name string, recipients []age.Recipient, content io.Reader) (part Part, err error) {
	from, to := io.Pipe()
	filled := make(chan struct{})
	go func() {
		defer close(filled)
		to.CloseWithError(encrypt(to, recipients, content))
	}()
	sum := sha256.New()
	err = s.Bucket.Put(ctx, name, change.Meter{From: io.TeeReader(from, sum), Count: func(n int) error {
		part.Size += int64(n)
		return nil
	}}, -1)
	from.Close()
	<-filled
	if err != nil {
		return Part{}, fmt.Errorf("upload %s/%s: %w", s.URL, name, err)
	}
	part.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return part, nil
}

func encrypt(to io.Writer, recipients []age.Recipient, content io.Reader) error {
	if recipients == nil {
		_, err := io.Copy(to, content)
		return err
	}
	encrypted, err := age.Encrypt(to, recipients...)
	if err != nil {
		return err
	}
	if _, err := io.Copy(encrypted, content); err != nil {
		return err
	}
	return encrypted.Close()
}

func (s Store) putManifest(ctx context.Context, m Manifest) error {
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	text = append(text, '\n')
	if err := s.Bucket.Put(ctx, m.ID+manifestSuffix, bytes.NewReader(text), int64(len(text))); err != nil {
		return fmt.Errorf("upload %s/%s: %w", s.URL, m.ID+manifestSuffix, err)
	}
	return nil
}
