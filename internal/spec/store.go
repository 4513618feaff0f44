package spec

import (
	"crypto/x509"
	"time"
)

// Store is where a cluster's backups go.
type Store struct {
	// URL is for messages: s3://BUCKET/PREFIX, or the absolute path of a directory.
	URL string
	// S3 is nil for a directory.
	S3 *S3
	// Recipients are age's public keys. Without any, backups are not encrypted.
	Recipients []string
	// Interval is how often a backup is due, or zero.
	Interval time.Duration
	// Continuous also stores every change between two backups.
	Continuous bool
	Keep       Keep
}

// S3 has the settings for a connection to a bucket.
type S3 struct {
	// Prefix has no slash at either end.
	Bucket, Prefix string
	// Endpoint is empty for AWS, and Region if the server is to be asked.
	Endpoint, Region string
	// If CAs is nil, the file CABundle is used. If CABundle is empty too, the system's CAs are used.
	CAs                  *x509.CertPool
	CABundle             string
	AccessKey, SecretKey string
	InstanceRole         bool
	Getenv               func(string) string
}

// Keep is how many hours, days and weeks keep a backup.
type Keep struct{ Hourly, Daily, Weekly int }
