package ingest

// remembered is ten windows. A redelivery repeats the rest of its key, which is at most what was outstanding.
const remembered = 20_000

// recent holds Google's ids of at least the last messages that were stored, so that a redelivery is not stored again.
type recent struct{ newer, older map[string]bool }

func (r *recent) has(id string) bool { return r.newer[id] || r.older[id] }

func (r *recent) add(id string) {
	if r.newer == nil || len(r.newer) >= remembered {
		r.older, r.newer = r.newer, map[string]bool{}
	}
	r.newer[id] = true
}
