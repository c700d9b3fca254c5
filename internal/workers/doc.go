// Package workers hosts workers: it keeps them in Postgres, and runs each on one replica at a time.
//
// The replica with a worker's lease runs it and serves every request for it; the others are told where it
// is. A command takes the lease first, so commands need no messages between replicas, and a replica that
// was replaced can write nothing. A worker that should run and has no live holder is taken by the first
// replica to notice: at its next sweep, or at a request. A replica with more than its share hands some over.
//
//   - spec reads and checks a worker's settings, and adapter those that are in the adapter's words.
//   - pipe is what a worker does: it publishes, consumes and forwards. logical packs several messages into one.
//
// It may import session and all below it, and reaches topics only through session.
package workers
