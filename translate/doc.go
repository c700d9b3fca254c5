// Package translate maps Pulsar's names and messages onto Google's, and back. It does no I/O.
//
// What it produces is a stored format. Resources and messages made by one release are read by every
// later one, so an id, a label or an attribute may be added but never changed.
package translate
