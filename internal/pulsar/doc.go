// Package pulsar is Pulsar's vocabulary: names, message ids, messages, key routing, and the catalogue of errors.
//
//   - policy parses policies, and works out which value holds for a topic.
//   - stats has the shapes of the statistics, and wire the protobuf messages.
//
// It does no I/O, and may import only base.
package pulsar
