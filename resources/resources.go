// Package resources gives each block type its meaning and its changes. It is
// not a stable API.
package resources
