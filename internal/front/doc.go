// Package front holds the ways in other than the REST routes. Each parses a protocol, calls session, and renders the answer.
//
//   - sockets is Pulsar's WebSocket protocol.
//   - framing is the frames in which Spark reads ranges of a topic.
//   - console is the files of the web console.
//
// It may import observe and all below it, and reaches topics only through session.
package front
