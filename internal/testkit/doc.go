// Package testkit is what tests and benchmarks share. No product code imports it.
//
//   - pgtest gives a test an empty database on a real Postgres, and pgtest/migrated one with the schema.
//   - pulsubtest gives it a server in its process, and proctest the real binary.
//   - scenario replays conversations that were recorded with a real broker, and sockettest is a WebSocket client.
//   - modeltest runs the ledger and the dispatcher in memory, for their model tests.
//   - faulttest injects faults under load, and checks what was delivered.
//   - backendtest, emulatortest and certstest run the backend suite, start Google's emulator and make certificates.
package testkit
