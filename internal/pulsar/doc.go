// Package pulsar is Pulsar's vocabulary: names, message ids, messages, key routing, and the
// catalogue of refusals. It does no I/O and imports no other package of pulsub.
package pulsar
