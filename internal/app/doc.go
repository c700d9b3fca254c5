// Package app puts pulsub together and starts it.
//
//   - server wires one replica, from the settings that config reads.
//   - cli is the commands that call a server, such as produce and consume.
//   - importer copies a Pulsar cluster's metadata, and demo makes sample traffic.
//   - embedded is the Postgres, Pub/Sub and Pub/Sub Lite that run when no others are named.
//
// It may import every other group. Only cmd imports it, so each package below declares its own options.
package app
