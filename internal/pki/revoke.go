package pki

import (
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"math/big"
	"slices"
	"time"
)

// SerialOf returns the serial number of the first certificate of a PEM text, in hexadecimal, or "".
func SerialOf(cert []byte) string {
	if leaf := leafOf(cert); leaf != nil {
		return leaf.SerialNumber.Text(16)
	}
	return ""
}

func parseSerial(serial string) (*big.Int, error) {
	number, ok := new(big.Int).SetString(serial, 16)
	if !ok {
		return nil, fmt.Errorf("%q is not a serial number", serial)
	}
	return number, nil
}

// RevocationList returns a CRL in DER, the only form that etcd 3.6 reads. etcd compares serial numbers alone, and checks
// neither the issuer nor the signature. So one list serves for all of a cluster's CAs, and a CA without its key can have one.
func (a *Authority) RevocationList(serials []string, now time.Time) ([]byte, error) {
	if a == nil || a.signer == nil || a.cert.KeyUsage&x509.KeyUsageCRLSign == 0 || len(a.cert.SubjectKeyId) == 0 {
		var err error
		if a, err = NewAuthority("etcdform revocations", now); err != nil {
			return nil, err
		}
	}
	list := &x509.RevocationList{Number: big.NewInt(now.Unix()), ThisUpdate: now.Add(-Backdate), NextUpdate: now.Add(authorityLife)}
	for _, serial := range serials {
		number, err := parseSerial(serial)
		if err != nil {
			return nil, err
		}
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries, x509.RevocationListEntry{SerialNumber: number, RevocationTime: now})
	}
	return x509.CreateRevocationList(rand.Reader, list, a.cert, a.signer)
}

// RevokedBy returns the sorted serial numbers in a CRL. ok is false if etcd could not read it.
func RevokedBy(crl []byte) (serials []string, ok bool) {
	list, err := x509.ParseRevocationList(crl)
	if err != nil {
		return nil, false
	}
	for _, entry := range list.RevokedCertificateEntries {
		serials = append(serials, entry.SerialNumber.Text(16))
	}
	slices.Sort(serials)
	return serials, true
}
